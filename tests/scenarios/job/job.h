/* A small NCCL job with faults to order. It runs on the stand-ins and on a GPU alike. */
#ifndef JOB_H
#define JOB_H

#include <cuda.h>
#include <nccl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define MAX_RANKS 64
#define MAX_OPERATIONS 16 /* in one step, and in all captures */
#define ELEMENTS 256
#define SCRATCH_ELEMENTS 409600
#define EXIT_USAGE 2
#define EXIT_SKIP 77

#define FAULTS(X)                                                                                  \
    X(NO_FAULT, "none")                                                                            \
    X(SLOW_HOST, "slow-host")                                                                      \
    X(SLOW_GPU, "slow-gpu")                                                                        \
    X(STOP, "stop")                                                                                \
    X(STUCK_KERNEL, "stuck-kernel")                                                                \
    X(KILL, "kill")                                                                                \
    X(EXIT, "exit")                                                                                \
    X(WRONG_OP, "wrong-op")                                                                        \
    X(WRONG_COUNT, "wrong-count")                                                                  \
    X(WRONG_TYPE, "wrong-type")                                                                    \
    X(WRONG_REDUCTION, "wrong-reduction")                                                          \
    X(WRONG_ROOT, "wrong-root")                                                                    \
    X(PAUSE, "pause")                                                                              \
    X(CHECKPOINT, "checkpoint")                                                                    \
    X(ROTATING, "rotating")                                                                        \
    X(CANCEL, "cancel")                                                                            \
    X(SLIP, "slip") /* the mistake that the pattern lends itself to */                             \
    X(SUSPEND, "suspend")                                                                          \
    X(SUSPEND_BRIEFLY, "suspend-briefly")                                                          \
    X(SEGFAULT, "segfault")                                                                        \
    X(GPU_ERROR, "gpu-error")                                                                      \
    X(NO_MEMORY, "no-memory")                                                                      \
    X(DEAD_PATH, "dead-path")                                                                      \
    X(NETWORK_ERROR, "network-error")                                                              \
    X(STUCK_CALL, "stuck-call")

enum fault {
#define FAULT_ID(id, name) id,
    FAULTS(FAULT_ID)
};

extern struct options {
    int ranks, steps, compute_us, fault_rank, fault_step, delay_us, patience_ms;
    const struct pattern *pattern;
    enum fault fault;
} options;

enum phase {
    SETTING_UP,
    STEPPING,
    IDLE,
};

struct shared_id {
    atomic_bool ready;
    ncclUniqueId id;
};

/* Memory that the launcher and all ranks share. */
extern struct board {
    struct shared_id ids[2];
    _Atomic enum phase phases[MAX_RANKS];
    atomic_uint progress;
    atomic_int synchronised;
    sem_t cancel;
} * board;

/* A communicator, and the global rank of each of its members. */
struct team {
    ncclComm_t comm;
    int size, index;
    int members[MAX_RANKS];
};

enum kind {
    ALL_REDUCE,
    BCAST,
    BROADCAST,
    REDUCE,
    ALL_GATHER,
    REDUCE_SCATTER,
    ALL_TO_ALL,
    SEND,
    RECEIVE,
};

struct operation {
    enum kind kind;
    const struct team *team;
    int count;
    int peer; /* or root */
    int slot; /* where its output goes */
};

struct operations {
    int count;
    struct operation list[MAX_OPERATIONS];
};

struct rank {
    int id, step;
    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction compute;
    CUdeviceptr duration, input, output;
    CUdeviceptr scratch;  /* for operations whose results are not checked */
    struct team teams[4]; /* in order of creation */
    int team_count, captured_slots;
    const struct team *world; /* NULL while it is not part of the job */
    struct operations unchecked;
    enum fault mistake; /* to make in the next all-reduce */
    bool saw_wrong_data;
    long operation_count;
    uint64_t checksum;
};

enum layout {
    PROCESS_PER_RANK,
    THREAD_PER_RANK,
    ONE_THREAD,
};

/* Only `set_up` and `step` are required, and neither with ONE_THREAD. */
struct pattern {
    const char *name;
    enum layout layout;
    void (*set_up)(struct rank *rank);
    void (*step)(struct rank *rank);
    void (*halfway)(struct rank *rank);
    void (*finish)(struct rank *rank);
};

extern const struct pattern patterns[]; /* ends with a NULL name */

#define CUDA(call) check_cuda(call, #call)
#define NCCL(call) check_nccl(call, #call)
void check_cuda(CUresult result, const char *call);
void check_nccl(ncclResult_t result, const char *call);
_Noreturn void quit(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
void sleep_us(int64_t duration);

int launcher_run(void);
/* Runs this process's ranks, and returns its exit status. */
int process_run(int index);

void gpu_open(struct rank *rank);
void gpu_close(struct rank *rank);
void gpu_set_compute_us(struct rank *rank, int64_t duration);
void gpu_compute(struct rank *rank);
void gpu_trap(struct rank *rank);
void gpu_fill_memory(void);

void data_load(struct rank *rank);
void data_issue(struct rank *rank, enum kind kind, const struct team *team, int count, int peer);
void data_all_reduce(struct rank *rank, const struct team *team);
/* Waits for the stream, then checks and counts the operations since the last check. */
void data_check(struct rank *rank);

/* Calls NCCL from the very line on which it stands, which is then the call site. */
#define SCRATCH_ALL_REDUCE(rank, team, count, stream)                                              \
    NCCL(ncclAllReduce((void *)(rank)->scratch, (void *)(rank)->scratch, count, ncclFloat32,       \
                       ncclSum, (team)->comm, stream))

/* Whether this is the rank, the step, or both, at which the pattern's mistake is made. */
bool is_slipping_rank(const struct rank *rank);
bool is_slipping_step(const struct rank *rank);
bool slips_now(const struct rank *rank);
bool is_last_step(const struct rank *rank);

void fault_before_start(int id);
void fault_before_set_up(struct rank *rank);
void fault_before_step(struct rank *rank);
void fault_after_step(struct rank *rank);

void network_note_sockets(void);
void network_drop_packets(void);
void network_close_input(void);

void team_await(const struct team *team);
const struct team *team_split(struct rank *rank, const struct team *parent, int (*color)(int id));
const struct team *team_duplicate(struct rank *rank);
const struct team *team_init_again(struct rank *rank);
void world_init(struct rank *rank);
void world_init_nonblocking(struct rank *rank);
void world_init_scalable(struct rank *rank);
void world_init_all(struct rank *ranks);
void world_init_without_last(struct rank *rank);
void world_grow(struct rank *rank);
void world_shrink(struct rank *rank);
void world_revoke(struct rank *rank);

void graph_set_up(struct rank *rank);
void graph_step(struct rank *rank);
void graph_finish(struct rank *rank);
void family_set_up(struct rank *rank);
void family_step(struct rank *rank);
void family_update(struct rank *rank);
void family_finish(struct rank *rank);

void epoch_step(struct rank *rank);
void sharded_step(struct rank *rank);
void large_step(struct rank *rank);
void two_teams_set_up(struct rank *rank);
void two_teams_step(struct rank *rank);
void ring_step(struct rank *rank);
void two_threads_step(struct rank *rank);
void late_split_step(struct rank *rank);
void late_init_step(struct rank *rank);
void batches_set_up(struct rank *rank);
void batches_step(struct rank *rank);
void batches_finish(struct rank *rank);
void shutdown_step(struct rank *rank);
void polled_step(struct rank *rank);

#endif
