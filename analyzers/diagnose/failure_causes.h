// The rows of the table of causes for jobs that hung, crashed or disagreed.
#pragma once

// clang-format off
#define FAILURE_CAUSES(C) \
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
    C(STUCK_IN_CALL, "stuck-in-call", "stall", \
      "A rank entered an NCCL call and never returned from it, while it waited for no peer.", \
      "Read that thread's stack, and look for a known bug in this NCCL before suspecting the host.") \
    C(NEVER_FINISHED, "never-finished", "stall", \
      "Every rank issued the operation and none holds it up, yet it did not finish.", \
      "Check the network and NCCL's log. The trace shows no rank to be at fault.") \
    C(CIRCULAR_WAIT, "circular-wait", "deadlock", \
      "Every rank that holds another up is itself waiting in NCCL.", \
      "Issue operations in the same order on all ranks, and group sends with their receives.") \
    C(NCCL_ERROR, "nccl-error", "error", "NCCL or the driver reported an error.", \
      "Read that rank's log, with NCCL_DEBUG=WARN.")
// clang-format on
