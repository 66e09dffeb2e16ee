// What a process's threads were doing when it last stalled, and when a signal ended it.
#pragma once

#include "analyzers/model/job.h"

// One block of memory.
struct python_line {
    int64_t number;
    const char *file;
    char function[];
};

// The parts of a task's text.
enum task_part {
    TASK_STATE,
    TASK_NAME,
    TASK_WAIT,
    TASK_ADDRESSES,
    TASK_PART_COUNT,
};

struct task {
    struct record_task record;
    char **parts;
    GPtrArray *python; // of struct python_line, innermost first
};

struct snapshot {
    struct record_snapshot record;
    GPtrArray *tasks; // NULL if there was no snapshot
};

struct snapshots {
    bool keeps_every_task; // or else only those with a role
    struct snapshot stall, fatal;
    struct snapshot *open;
    int64_t last_progress;
    int64_t idle_call; // the id of the last call whose return is no progress
    bool is_giving_up;
    uint8_t operations[256]; // by function
};

struct python_line *python_line_new(const struct record *record, int64_t number);
void snapshots_define_function(struct snapshots *snapshots, const struct record_function *function);
void snapshots_observe(struct snapshots *snapshots, const struct record *record);
void snapshots_clear(struct snapshots *snapshots);
// The last snapshot that shows any thread, or NULL.
const struct snapshot *snapshots_last(const struct snapshots *snapshots);
// True if the process is known to have made no NCCL progress since that snapshot.
bool snapshot_is_current(const struct snapshot *snapshot, const struct process *process);
// The first task with the role, or NULL.
const struct task *snapshot_task(const struct snapshot *snapshot, enum task_role role);
