// The rows of the table of causes for settings and versions.
#pragma once

// clang-format off
#define CONFIG_CAUSES(C) \
    C(SETTING_DIFFERS, "setting-differs", "config", \
      "Ranks of one communicator differ in a setting that NCCL needs to be the same.", \
      "Give every rank the same value. laggard policy shows where a host's value comes from.") \
    C(NCCL_DIFFERS, "nccl-differs", "config", \
      "Ranks of one communicator run different versions or builds of NCCL.", \
      "Load the same libnccl on every rank: compare their images and LD_LIBRARY_PATH.") \
    C(DRIVER_DIFFERS, "driver-differs", "config", \
      "Ranks of one communicator load different CUDA drivers.", \
      "Use one driver: compare the hosts, and look for a compatibility libcuda on some ranks' path.") \
    C(KNOWN_BAD, "known-bad", "config", \
      "This version of NCCL has a published bug on this architecture or with these settings.", \
      "Upgrade NCCL.")
// clang-format on
