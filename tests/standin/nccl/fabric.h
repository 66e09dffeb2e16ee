/* The shared memory in which the ranks of one communicator meet. */
#ifndef STANDIN_NCCL_FABRIC_H
#define STANDIN_NCCL_FABRIC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_RANKS 64
#define MAX_MESSAGE_BYTES (2 << 20)

/* What the ranks of an operation must agree on. */
struct signature {
    uint64_t kind, count, type, root;
};

struct message {
    _Atomic uint32_t full; /* only between a sender and a receiver */
    struct signature signature;
    unsigned char data[MAX_MESSAGE_BYTES];
};

struct split_choice {
    int color, key;
};

/* A rank can be one round ahead of its peers, so what it shows them is kept twice, by parity. */
struct fabric {
    _Atomic uint32_t bell, joined;
    _Atomic uint64_t key; /* random; 0 until all have joined */
    _Atomic uint64_t collective_arrivals, split_arrivals;
    struct split_choice choices[2][MAX_RANKS];
    struct message messages[]; /* per rank: two for collectives, then one for each peer */
};

uint64_t random_key(void);

bool fabric_has_room(void);
/* Waits for all ranks. NULL on failure, or once `stop` is set. */
struct fabric *fabric_join(uint64_t name, int size, const atomic_bool *stop);
void fabric_leave(struct fabric *fabric, int size);

void fabric_ring(struct fabric *fabric);
/* Returns when the bell differs from `heard`, and soon in any case, so that flags get checked. */
void fabric_sleep(struct fabric *fabric, uint32_t heard);
/* Arrives at a barrier and waits for the others. False once `stop` is set. */
bool fabric_meet(struct fabric *fabric, _Atomic uint64_t *arrivals, int size,
                 const atomic_bool *stop);

struct message *fabric_contribution(struct fabric *fabric, int size, int rank, uint64_t round);
struct message *fabric_mailbox(struct fabric *fabric, int size, int from, int to);

#endif
