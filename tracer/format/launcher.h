// The only environment variables, beside NCCL's settings, whose values a trace holds.
#pragma once

// In order of preference: an inner launcher's rank overrides the one it inherited.
#define LAUNCHER_RANK_VARIABLES                                                                    \
    "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"

// Equal on every rank of one attempt, however many commands launched it.
#define LAUNCHER_JOB_VARIABLES                                                                     \
    "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID", "SLURM_STEP_ID",          \
        "SLURM_RESTART_COUNT", "PMIX_NAMESPACE"
