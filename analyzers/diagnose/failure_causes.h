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
    C(MISMATCH_GRAPH, "graph-mismatch", "mismatch", \
      "Ranks replayed different graphs at the same place in a communicator's order.", \
      "Make every rank choose its graph from the same value, such as a padded batch size.") \
    C(SKIPPED, "skipped-operation", "mismatch", \
      "A rank left out operations that its peers issued, and went on to later ones.", \
      "Find the branch that lets one rank pass them by, such as an empty batch or a caught error.") \
    C(EXTRA, "extra-operation", "mismatch", "A rank issued operations that its peers did not.", \
      "Give every rank the same number of steps, and keep collectives out of per-rank branches.") \
    C(NEVER_ISSUED, "never-issued", "absent", \
      "A rank lived on, but never issued an operation that others waited in.", \
      "Find what that rank did instead: take its stack, or read its log after its last operation.") \
    C(BUSY_ELSEWHERE, "busy-elsewhere", "absent", \
      "A rank went on with other NCCL work for longer than its peers would wait for it.", \
      "Raise the timeout if that work is meant to take so long; else find why the rank went astray.") \
    C(NEVER_JOINED, "never-joined", "absent", \
      "A rank never took part in a creation, split or other call that needs every member.", \
      "Make every rank call it, in the same order; one with no place in a split passes no colour.") \
    C(STOPPED, "stopped", "absent", "A rank's process was stopped, as by SIGSTOP or a debugger.", \
      "Resume it with SIGCONT, and find what stopped it.") \
    C(LEFT_EARLY, "left-early", "absent", \
      "A rank exited or left the communicator without issuing an operation that others waited in.", \
      "Find why that rank stopped early: uneven input, or an error that it handled.") \
    C(KILLED, "killed", "crash", "A rank's process vanished while the others ran on.", \
      "Look in that host's kernel and scheduler logs for an out-of-memory kill, or for a core dump.") \
    C(CRASHED, "crashed", "crash", "A rank's process died of a fault in its own code.", \
      "Read that rank's stack, log or core dump: the other ranks' errors follow from this one.") \
    C(FELL_SILENT, "fell-silent", "crash", \
      "A trace stops with no end just as the job stopped, while the other traces go on.", \
      "Check that the host is up. If it is, run laggard collect there, and report again.") \
    C(FAILED_EXIT, "failed-exit", "crash", \
      "A rank exited with a failure status while the others ran on.", \
      "Read that rank's log: the other ranks' errors follow from this one.") \
    C(NEVER_STARTED, "never-started", "stall", \
      "A rank issued the operation, but earlier work on its GPU never let it start.", \
      "Look for a kernel that does not end on that GPU, and for Xid messages in the kernel log.") \
    C(STUCK_ON_GPU, "stuck-on-gpu", "stall", \
      "A rank waited for its own GPU, which had no NCCL work, and so never issued the operation.", \
      "Look for a kernel that does not end on that GPU, and for Xid messages in the kernel log.") \
    C(LEFT_BEHIND, "left-behind", "stall", \
      "A rank never finished an operation that its peers completed, so it waited for nobody.", \
      "Check that rank's GPU for Xid messages, then the links into it.") \
    C(STUCK_IN_CALL, "stuck-in-call", "stall", \
      "A rank entered an NCCL call and never returned from it, while it waited for no peer.", \
      "Read that thread's stack, and look for a known bug in this NCCL before suspecting the host.") \
    C(NEVER_FINISHED, "never-finished", "stall", \
      "Every rank issued the operation and none holds it up, yet it did not finish.", \
      "Check the network and NCCL's log. The trace shows no rank to be at fault.") \
    C(CIRCULAR_WAIT, "circular-wait", "deadlock", \
      "Every rank that holds another up is itself waiting in NCCL.", \
      "Issue operations in the same order on all ranks, and group sends with their receives.") \
    C(BLOCKING_CALL, "blocking-call", "deadlock", \
      "A CUDA call waits for NCCL kernels, which wait for what the blocked thread has yet to issue.", \
      "Move that call out from between collectives, or issue all of them from one thread.") \
    C(LIVE_GRAPH, "destroy-waits-for-graph", "deadlock", \
      "A communicator cannot be destroyed while a graph that captured it lives.", \
      "Destroy the graphs and their executables first, then the communicator.") \
    C(GPU_ERROR, "gpu-error", "error", "A rank's GPU failed with an error that does not clear.", \
      "Look for Xid messages on that host. With none, look for a faulty kernel in the job.") \
    C(INIT_FAILED, "init-failed", "error", "Creating a communicator failed.", \
      "Act on NCCL's message. If memory ran out, create communicators before filling the GPU.") \
    C(SHM_FULL, "shm-full", "error", "NCCL failed for lack of room in /dev/shm.", \
      "Give /dev/shm at least 1 GiB: in Docker with --shm-size, in Kubernetes with a memory volume.") \
    C(NCCL_ERROR, "nccl-error", "error", "NCCL or the driver reported an error.", \
      "Read that rank's log, with NCCL_DEBUG=WARN.")
// clang-format on
