// The launch policy as `run` and `policy` see it, from outside the job.
#pragma once

#include "analyzers/cli/cli.h"
#include "tracer/policy/plan.h"

// As sysexits.h has it for an error of configuration.
#define EXIT_REFUSED 78

#define NCCL_VERSION_OPTION(variable)                                                              \
    {                                                                                              \
        "nccl-version", 0, 0, G_OPTION_ARG_STRING, variable,                                       \
            "Judge the policy's rules for this version of NCCL", "X.Y.Z"                           \
    }

// With its warnings. Both arguments may be NULL. Returns NULL after printing why.
struct plan *launch_plan_make(const char *nccl_version, const char *site_file);
// Why no rule applies to this launch, or NULL.
const char *launch_plan_exemption(void);
// Prints the reason of each rule that refuses the launch, and says whether there is one.
bool launch_plan_refuses(const struct plan *plan);
