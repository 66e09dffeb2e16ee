// Traces of PyTorch's profiler. Each is cut down to its NCCL kernels and the calls behind them, the
// profiles of one job are cut to the window that all of them cover, and each then yields records.
#pragma once

#include <jansson.h>

#include "analyzers/read/transcript.h"

// A rank's place in a process group.
struct profile_group {
    char *name;
    int id;          // of its communicator in the records
    int rank, size;  // 0 members if they are unknown
    GArray *members; // their global ranks, as int64_t; see profile_place
    uint64_t key;    // the same on all its ranks
    bool inferred;   // the profile names no group, so it is taken to be the whole job
    bool has_calls;
};

// A collective, send or receive, as one event or several tell of it.
struct profile_call {
    int64_t begin, end, thread;
    struct profile_group *group; // or NULL
    int64_t count;
    int64_t sequence; // PyTorch's number, or NOT_RECORDED
    int32_t peer;     // in the group
    int32_t global_peer;
    int32_t group_size; // 0 or less if the call does not say
    uint32_t kernel;    // the index of the one that ran it
    uint8_t operation;
    int8_t datatype;
    bool is_title; // from an annotation such as "nccl:all_reduce"
};

struct profile_kernel {
    int64_t start, end;
    int64_t launched, returned, thread; // 0 if the launch is not in the profile
    int64_t correlation, stream;
    int64_t step;                  // in which it was launched, or NOT_RECORDED
    int64_t waited, waited_until;  // by the host, for its GPU, since the launch before
    struct profile_call described; // by the kernel's own event
    unsigned name;                 // from 1
    bool in_graph;
};

struct profile_span {
    int64_t begin, end, number;
};

struct profile {
    char *path;
    char *host, *nccl_version; // or NULL
    int rank, world_size;
    int64_t pid, device;
    int64_t base; // added to its times, gives Unix times
    bool has_several_devices;
    bool has_subgroups;
    bool lacks_launches;
    GPtrArray *groups;
    GHashTable *groups_by_name;
    GPtrArray *names; // of kernels
    GArray *kernels;  // in the order of launch
    GArray *calls;    // once they are attributed: those that have a kernel, in the kernels' order
    GArray *steps;    // of struct profile_span
    unsigned first, beyond; // the kernels in the common window
    struct profile_set *set;
};

// The profiles of one window of one job. Each holds a reference, in a GRcBox.
struct profile_set {
    uint64_t key;
    int64_t began;
    bool matched; // otherwise no two ranks share a communicator, so that none can be blamed

    GPtrArray *notes;
};

// profile_file.c. False if the file is no profile. Otherwise adds to one of the arrays.
bool profile_read(const char *path, GPtrArray *profiles, GPtrArray *problems);
void profile_free(struct profile *profile);

// profile_events.c. The first pass finds the work, and the second what the host did about it.
struct profile_scan *profile_scan_new(struct profile *profile);
bool profile_scan_wants(const struct profile_scan *scan, const char *text, size_t size);
void profile_scan_event(struct profile_scan *scan, const json_t *event);
void profile_scan_again(struct profile_scan *scan);
void profile_scan_free(struct profile_scan *scan);

// profile_groups.c
void profile_read_job(struct profile *profile, const json_t *distributed_info);
// The group of that name, added if it is new; NULL past the limit.
struct profile_group *profile_group(struct profile *profile, const char *name);
// The group that an event's arguments name, or NULL.
struct profile_group *profile_group_in(struct profile *profile, const json_t *arguments);
// Works out the rank's place in the group, once the whole file is read.
void profile_seat(struct profile *profile, struct profile_group *group);
// Where a global rank is in the group, or -1.
int profile_place(const struct profile_group *group, int64_t rank);

// profile_calls.c. Gives each kernel its calls.
void profile_attribute(struct profile *profile);

// profile_sets.c. Sorts profiles into sets and matches them. It frees those that it leaves out.
void profiles_assemble(GPtrArray *profiles);

// profile_window.c. `profiles` are all of one job's, by rank. False if nothing can be trusted.
bool profiles_find_window(GPtrArray *profiles);

// profile_records.c
struct profile_reader *profile_reader_open(const struct profile *profile, bool definitions_only);
const struct record *profile_reader_next(struct profile_reader *reader);
void profile_reader_close(struct profile_reader *reader);

#define PROFILE_KERNEL(profile, index)                                                             \
    (&g_array_index((profile)->kernels, struct profile_kernel, index))
#define PROFILE_CALL(profile, index) (&g_array_index((profile)->calls, struct profile_call, index))

enum {
    PROFILE_MAX_EVENTS = 1 << 20, // of each kind that is kept
    PROFILE_MAX_GROUPS = 4096,
    PROFILE_LONGEST_NAME = 200,
};

static inline bool profile_call_is_message(const struct profile_call *call)
{
    return call->operation == OPERATION_SEND || call->operation == OPERATION_RECEIVE;
}

// Empty if it is absent.
static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

// A number from 0 to `limit`, or -1.
static inline int64_t json_whole(const json_t *value, int64_t limit)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    return number >= 0 && number <= (double)limit ? (int64_t)number : -1;
}
