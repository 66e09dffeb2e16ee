// Every cause of a finding, declared once. Ids and kinds are part of the JSON contract.
#pragma once

// C(CONSTANT, id, kind, meaning, action)
// clang-format off
#define CAUSE_TABLE(C) \
    C(SLOW_GPU, "slow-gpu", "straggler", \
      "A rank enqueues on time, but its GPU takes longer than its peers' between collectives.", \
      "Check that GPU's clocks, temperature and other users, and whether the rank has more work.") \
    C(LATE_HOST, "late-host", "straggler", \
      "A rank's host enqueues later than its peers', so its GPU sits idle.", \
      "Check that process's data loading, CPU affinity and competing processes.") \
    C(MISMATCH_OPERATION, "operation-mismatch", "mismatch", \
      "Ranks issued different collectives at the same place in a communicator's order.", \
      "Look for control flow that differs between ranks, at or before these call sites.") \
    C(MISMATCH_TYPE, "type-mismatch", "mismatch", "Ranks gave one operation different data types.", \
      "Make every rank pass the same data type.") \
    C(MISMATCH_COUNT, "count-mismatch", "mismatch", "Ranks gave one operation different counts.", \
      "Make every rank pass the same shape, and check that none skipped an earlier operation.") \
    C(MISMATCH_REDUCTION, "reduction-mismatch", "mismatch", \
      "Ranks gave one operation different reductions.", \
      "Make every rank pass the same reduction, and distrust results from here on.") \
    C(MISMATCH_ROOT, "root-mismatch", "mismatch", "Ranks gave one operation different roots.", \
      "Make every rank pass the same root, as a rank of that communicator.") \
    C(NEVER_ISSUED, "never-issued", "absent", \
      "A rank lived on, but never issued an operation that others waited in.", \
      "Find what that rank did instead: take its stack, or read its log after its last operation.") \
    C(LEFT_EARLY, "left-early", "absent", \
      "A rank exited or left the communicator without issuing an operation that others waited in.", \
      "Find why that rank stopped early: uneven input, or an error that it handled.") \
    C(KILLED, "killed", "crash", "A rank's process vanished while the others ran on.", \
      "Look in that host's kernel and scheduler logs for an out-of-memory kill, or for a core dump.") \
    C(FAILED_EXIT, "failed-exit", "crash", \
      "A rank exited with a failure status while the others ran on.", \
      "Read that rank's log: the other ranks' errors follow from this one.") \
    C(NEVER_STARTED, "never-started", "stall", \
      "A rank issued the operation, but earlier work on its GPU never let it start.", \
      "Look for a kernel that does not end on that GPU, and for Xid messages in the kernel log.") \
    C(NEVER_FINISHED, "never-finished", "stall", \
      "Every rank issued the operation and none holds it up, yet it did not finish.", \
      "Check the network and NCCL's log. The trace shows no rank to be at fault.") \
    C(CIRCULAR_WAIT, "circular-wait", "deadlock", \
      "Every rank that holds another up is itself waiting in NCCL.", \
      "Issue operations in the same order on all ranks, and group sends with their receives.") \
    C(NCCL_ERROR, "nccl-error", "error", "NCCL or the driver reported an error.", \
      "Read that rank's log, with NCCL_DEBUG=WARN.")
// clang-format on

#define CAUSE_CONSTANT(constant, ...) CAUSE_##constant,
enum cause {
    CAUSE_TABLE(CAUSE_CONSTANT) CAUSE_COUNT
};

struct cause_row {
    const char *id;
    const char *kind;
    const char *meaning;
    const char *action;
};

extern const struct cause_row cause_rows[CAUSE_COUNT];
