// The rows of the table of causes for jobs that are slow.
#pragma once

// clang-format off
#define SLOWDOWN_CAUSES(C) \
    C(SLOW_GPU, "slow-gpu", "straggler", \
      "A rank enqueues on time, but its GPU takes longer than its peers' between collectives.", \
      "Check that GPU's clocks, temperature and other users, and whether the rank has more work.") \
    C(LATE_HOST, "late-host", "straggler", \
      "A rank's host enqueues later than its peers', so its GPU sits idle.", \
      "Check that process's data loading, CPU affinity and competing processes.")
// clang-format on
