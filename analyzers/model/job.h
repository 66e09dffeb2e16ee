// The model of a job: processes, ranks, communicators and what became of their operations.
#pragma once

#include "analyzers/read/source.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

// Declares `item` for each element of a GPtrArray.
#define EACH(type, item, array)                                                                    \
    for (type **item##_at = (type **)(array)->pdata, *item;                                        \
         (array)->len && item##_at < (type **)(array)->pdata + (array)->len &&                     \
         (item = *item##_at, true);                                                                \
         item##_at++)

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// For hash tables whose keys are numbers.
#define KEY(number) ((void *)(intptr_t)(number))

enum {
    MAX_RANKS = 1 << 20,
    MAX_PENDING = 64, // for each end of a channel; later operations wait behind these
};

enum {
    SEQUENCE_LENGTH = 64
};

// The signatures of some consecutive operations.
struct sequence {
    int length;
    uint32_t signatures[SEQUENCE_LENGTH];
};

// How closely two ranks' calls are compared.
enum likeness {
    ALIKE_IN_KIND,
    ALIKE_IN_SIZE,
    LIKENESS_COUNT,
};

// An operation's time on the GPU.
struct span {
    int64_t length, end;
};

struct function {
    char *name;
    enum operation operation;
};

struct device {
    char uuid[48];
    char *bus_id;
    bool mps;
};

struct error {
    int64_t time; // 0 if there was none
    int64_t result;
    const char *where;
    char *message;         // NCCL's own, or NULL
    struct member *member; // or NULL
    bool in_creation;
};

struct process {
    const struct source *source;
    char *host;
    int64_t pid;
    int64_t boot;
    int64_t started;
    bool spooled;
    bool has_kernels;
    GHashTable *facts[FACT_KIND_COUNT]; // name to value
    GHashTable *functions;              // by id
    GHashTable *devices;                // by ordinal
    GHashTable *grow_ids;               // key to struct record_grow_id
    GPtrArray *members;                 // oldest first
    GHashTable *member_ids;             // by local id
    GPtrArray *ranks;
    struct host *state;
    struct configuration *configuration;
    struct code *code;
    struct buffers *buffers;
    struct payloads *payloads;
    struct record_gpu_clock gpu_clock;
    struct record_end end; // how is 0 with no end on record

    // Known once the operations have been read.
    struct coverage coverage;
    int64_t clock_offset; // added to its times, gives the job's
    int64_t clock_error;
    int64_t kernels, cupti_kernels, marked_kernels, unexplained_kernels, untracked_calls;
    int64_t creating_since;     // inside a communicator's creation at the end, or 0
    bool saw_running;           // some kernel was seen between its start and its end
    struct error first_error;   // of those that it did not get over
    struct error handled_error; // the first of the others
    struct error gpu_error;
    int64_t aborted; // when it began its latest run of aborts, or 0
    // Its longest wait that ended, and the longest that had ended well before that one.
    struct span longest_wait, earlier_wait;
    struct span last_wait; // one that only the job's aborts ended
    size_t unmatched;      // operations waiting for other processes' to be read
    bool exhausted;
};

struct rank {
    int number;
    struct process *process;
    int64_t device;
    int lane; // among this process's ranks on that device
    int64_t operations;
    const struct op *stuck;               // its earliest operation that never completed, or NULL
    GPtrArray *pending;                   // all of those that are kept, in the order of issue
    int64_t last_issued, last_finished;   // times
    uint64_t threads;                     // a bit for each that has issued for it
    uint64_t paths[LIKENESS_COUNT];       // hashes of all that it has issued
    struct stray *strays[LIKENESS_COUNT]; // where it parted from its last twins, or NULL
    // With no marks: when it entered an operation that a stuck peer cannot have reached, or 0.
    int64_t held_since;
};

// The call that creates a communicator.
struct joining {
    int64_t since, until; // 0 until it is entered, and until it returns
    int64_t batch;
    bool failed;
    bool in_background;
};

// One rank's place in a communicator.
struct member {
    struct record_comm record;
    struct process *process;
    struct member *parent;
    uint64_t identity;
    struct comm *comm; // NULL while its rank there is unknown
    struct rank *rank;
    int64_t gave_up;      // when it aborted or revoked, or 0
    int64_t left;         // when it destroyed or aborted, or 0
    bool is_destroyed;    // that call has returned, so its kernels had ended
    int64_t broke;        // when it got an asynchronous error, or 0
    int64_t last_through; // when it issued the last operation that went through
    int64_t landmark;     // its clock's reading at a moment that all members saw, or 0
    struct joining joining;
    int64_t thread;     // the number of the one that last issued on it, or 0
    int64_t splits;     // how many it has entered
    int64_t live_graph; // one that captured it and outlives the trace: its number, or -1 if unused
    struct offsets *offsets;
};

struct comm {
    int number; // in order of creation, from 1
    int size;
    GPtrArray *members; // those with a trace, by their rank in it
    GHashTable *channels;
    // Who last saw all the members meet, and when; NULL if nobody has.
    const struct process *last_witness;
    int64_t last_met;
};

enum op_state {
    OP_IN_CALL,
    OP_ENQUEUED, // with nothing known of the GPU's side
    OP_QUEUED,
    OP_RUNNING,
    OP_FINISHED,
};

// One execution of a collective, send or receive by one rank. Times are its process's.
struct op {
    struct member *member;
    enum operation operation;
    enum op_state state;
    int64_t number;
    int64_t count;
    int32_t datatype, reduction, peer;
    bool site_inferred;
    bool is_new;          // part of the start-up, for all that its channel shows
    bool has_own_kernel;  // first in its kernel, which serves no other communicator
    uint8_t registration; // of enum registration
    int64_t call, stream, caller, site;
    int64_t batch; // the id of its call, group or replay
    int64_t order; // of its batch, among its process's
    int64_t queue; // the stream on which it runs, which for a replay is the graph's
    int64_t send, receive;
    int64_t capture, graph, replay, position; // 0 outside a graph
    int64_t entered, returned;
    int64_t since;    // in its state, as far as is known
    int64_t began;    // when it was seen running, or 0
    int64_t released; // when an abort or error ended its wait, or 0
    int64_t start, end;
    int64_t waited;  // the process's total when it was entered
    uint32_t serial; // in its rank's log of timed operations
    bool is_logged;
};

// One end of a channel.
struct party {
    struct member *member;
    GList *last_match; // in the channel's open matches, if `issued` is still open
    int64_t issued;
    int64_t last_entered;
    bool last_unobserved;       // nothing is known of how its last operation fared on the GPU
    int64_t finished;           // the number of the last that is known to have completed
    GArray *pending;            // the first few after that, which never completed; or NULL
    bool has_differed;          // from a majority
    struct sequence *aftermath; // from the channel's first mismatch on, or NULL
    struct buffer_uses *buffer_uses;
    struct drift *drift; // or NULL
};

// A communicator's collectives, or the messages from one of its ranks to another.
struct channel {
    struct comm *comm;
    int source, destination; // -1 for collectives
    int expected;
    int traced;
    struct party *parties; // the traced ones
    GQueue open;           // of struct match, by number
    int64_t closed;
    GArray *mismatch;                    // the first operations that disagreed, or NULL
    GPtrArray *later_mismatches;         // in which some other rank differed first; or NULL
    struct history *history;             // or NULL
    bool has_idled;                      // a broadcast has waited long, and completed
    const struct process *last_finisher; // who was last seen to finish one, and when
    int64_t last_finish;
    int64_t last_launched; // the number of the last that any rank got out of its call
    int64_t last_mismatch; // a number
};

// The same operation on each rank that issued it.
struct match {
    int64_t number;
    GArray *ops;
};

#define MATCH_OP(match, index) (&g_array_index((match)->ops, struct op, index))

enum numbering {
    NUMBERED_BY_LAUNCHER,
    NUMBERED_BY_COMMUNICATOR,
    NUMBERED_BY_PLACE,
};

struct job {
    GPtrArray *processes; // oldest first
    GPtrArray *ranks;     // by number
    GPtrArray *comms;
    GPtrArray *channels;
    struct pace *pace;
    struct twins *twins;
    bool sizes_vary; // between ranks that run the same code
    enum numbering numbering;
    int expected_ranks;
    int64_t longest_wait; // of operations that completed
};

// In no order. The caller frees the array.
GPtrArray *table_values(GHashTable *table);
struct job *job_new(void);
void job_free(struct job *job);
struct process *process_new(const struct source *source);
void process_free(struct process *process);
// Where that rank of the communicator is in `members`, or -1.
int comm_member_index(const struct comm *comm, int64_t rank);
// NULL if the channel has had no operation.
struct channel *op_channel(const struct op *op);
struct party *channel_party(struct channel *channel, const struct op *op);
// Orders an array of pointers to ranks by number.
int rank_compare(const void *left, const void *right);
bool job_ended_well(const struct job *job);
// -1 if it has none.
int64_t process_launcher_rank(const struct process *process);

static inline void *channel_key(int source, int destination)
{
    return KEY((int64_t)source * MAX_RANKS + destination);
}

// NULL if the trace does not describe it.
static inline const struct device *rank_device(const struct rank *rank)
{
    return g_hash_table_lookup(rank->process->devices, KEY(rank->device));
}

static inline bool process_ended_well(const struct process *process)
{
    return process->end.how == END_EXIT && process->end.status == 0;
}

static inline uint64_t thread_bit(int64_t number)
{
    return UINT64_C(1) << (number & 63);
}

// When the member's kernels were told to stop waiting, or 0.
static inline int64_t member_cut_off(const struct member *member)
{
    return member->gave_up && member->broke ? MIN(member->gave_up, member->broke)
                                            : member->gave_up ?: member->broke;
}

static inline int64_t job_time(const struct process *process, int64_t time)
{
    return time + process->clock_offset;
}
