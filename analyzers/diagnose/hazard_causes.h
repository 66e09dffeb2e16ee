// The rows of the table of causes for what puts a job's data at risk.
#pragma once

// clang-format off
#define HAZARD_CAUSES(C) \
    C(STALE_REGISTRATION, "stale-registration", "hazard", \
      "For a new capture, NCCL reused an earlier graph's registration of memory that is gone.", \
      "Set NCCL_GRAPH_REGISTER=0, which cures it, and distrust that graph's results.") \
    C(REMAPPED_UNDER_GRAPH, "remapped-under-graph", "hazard", \
      "A graph was replayed after other memory was mapped under a buffer that NCCL had registered.", \
      "Set NCCL_GRAPH_REGISTER=0, which makes the remap legal, or leave a live graph's memory alone.") \
    C(SPLIT_REGISTRATION, "split-registration", "hazard", \
      "A buffer lies in a registration of several segments, and NCCL gave the peer the wrong ones.", \
      "Use NCCL 2.32.3 or later. Until then set NCCL_GRAPH_REGISTER=0, and register single segments.") \
    C(MIXED_MEMORY, "mixed-memory", "hazard", \
      "NCCL registered one end of a transfer, and the memory at the other cannot be registered.", \
      "Set NCCL_GRAPH_REGISTER=0, or take the buffers at both ends from one allocator.") \
    C(PARTIAL_REGISTRATION, "partial-registration", "hazard", \
      "Only some ranks registered their buffers for an operation, which NCCL leaves undefined.", \
      "Register that buffer on every rank of the communicator, or on none.") \
    C(FREED_UNDER_GRAPH, "freed-under-graph", "hazard", \
      "A graph was replayed after one of its buffers was freed.", \
      "Keep the buffer for as long as the graph is replayed. No NCCL setting cures this.") \
    C(FREED_WHILE_REGISTERED, "freed-while-registered", "hazard", \
      "Memory was freed or unmapped while the job had it registered.", \
      "Deregister a buffer from every communicator before freeing it.") \
    C(DOUBLE_DEREGISTRATION, "double-deregistration", "hazard", \
      "A registration was withdrawn twice.", \
      "Deregister each handle once: by the second time, it may name another buffer.") \
    C(REGISTRATION_LEAK, "registration-leak", "hazard", \
      "A buffer was registered again and again, and never deregistered.", \
      "Register a buffer once, or pair each registration with a deregistration.") \
    C(BUFFER_OVERRUN, "buffer-overrun", "hazard", \
      "An operation's count reaches past the end of its buffer's allocation.", \
      "Check the count: it is in elements, and per rank for gathers, scatters and all-to-alls.") \
    C(BUFFER_OVERLAP, "buffer-overlap", "hazard", \
      "A receive buffer overlaps another buffer of its operation or group, and is not in place.", \
      "Use separate buffers, or NCCL's in-place layout. An all-to-all has none.") \
    C(PER_THREAD_STREAM, "per-thread-stream", "hazard", \
      "A non-blocking communicator was given cudaStreamPerThread, and launched on another thread's.", \
      "Pass a stream that the job has created, or make the communicator blocking.") \
    C(CORRUPT_PAYLOAD, "corrupt-payload", "hazard", \
      "An operation's output differs between ranks, or from what was sent.", \
      "Distrust results from here on. Look for a write that races with the operation, then at that GPU and its links.") \
    C(NAN_PAYLOAD, "nan-payload", "hazard", \
      "An operation's data held a NaN.", \
      "Look at the data and computation that made that input. Loss scaling makes NaNs on purpose.")
// clang-format on
