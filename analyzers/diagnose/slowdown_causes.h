// The rows of the table of causes for jobs that are slow.
#pragma once

// clang-format off
#define SLOWDOWN_CAUSES(C) \
    C(SLOW_GPU, "slow-gpu", "straggler", \
      "A rank enqueues on time, but its GPU takes longer than its peers' between collectives.", \
      "Check that GPU's clocks, temperature and other users, and whether the rank has more work.") \
    C(LATE_HOST, "late-host", "straggler", \
      "A rank's host enqueues later than its peers', so its GPU sits idle.", \
      "Check that process's data loading, CPU affinity and competing processes.") \
    C(SLOW_LINK, "slow-link", "slow-link", \
      "Some transfers are slow for their volume, against others like them or their own past.", \
      "Check the adapters, cables and switch ports on that path for errors and congestion.") \
    C(ROTATING_PAUSE, "rotating-pause", "imbalance", \
      "In step after step some rank's host pauses, and not the same one.", \
      "Make all ranks pause together: for garbage collection, disable it and collect every few steps.") \
    C(DATA_IMBALANCE, "data-imbalance", "imbalance", \
      "Every rank's compute varies from step to step, and each step waits for the longest.", \
      "Even out the batches, for instance by packing sequences to equal cost.") \
    C(HEAVY_STAGE, "heavy-stage", "imbalance", \
      "One pipeline stage computes longer than the others, on all of its ranks.", \
      "Move layers from that stage to the others.") \
    C(UNIFORM_SLOWDOWN, "uniform-slowdown", "slowdown", \
      "The same steps take longer than before, and no rank or link stands out.", \
      "Look for what all ranks share: storage, the fabric, power limits, or a change in the job.") \
    C(SLOW_TRANSPORT, "slow-transport", "slowdown", \
      "All transfers between hosts have slowed, or go over sockets although RDMA adapters are active.", \
      "Check which transport NCCL uses (NCCL_DEBUG=INFO), and the fabric for congestion.")
// clang-format on
