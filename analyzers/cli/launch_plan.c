#include "analyzers/cli/launch_plan.h"

#include <stdlib.h>
#include <string.h>

#include "tracer/policy/lint.h"
#include "tracer/policy/markers.h"
#include "tracer/policy/version.h"
#include "tracer/settings.h"

const char *launch_plan_exemption(void)
{
    if (setting_number(SETTING_DISABLE))
        return "LAGGARD_DISABLE is set";
    return plan_host_runs_rccl() ? "this host has AMD GPUs, and RCCL is left alone" : NULL;
}

struct plan *launch_plan_make(const char *nccl_version, const char *site_file)
{
    struct plan_request request = {.without_rules = launch_plan_exemption() != NULL,
                                   .site_file = site_file,
                                   .is_ours = marker_claims};
    if (nccl_version) {
        // As in 2.28.9-1 and 2.28.9+cuda13.0.
        struct version_range range = version_parse(nccl_version, strcspn(nccl_version, "-+"));
        if (range.first == NCCL_VERSION_UNKNOWN || range.first != range.last) {
            cli_fail("The NCCL version is written as 2.28.9, not '%s'.", nccl_version);
            return NULL;
        }
        request.nccl_version = range.first;
    }
    // The job's processes then read the same file, and word their warnings as this one does.
    const char *named = setting_text(SETTING_POLICY);
    if (*named && !g_path_is_absolute(named)) {
        g_autofree char *here = g_get_current_dir();
        g_autofree char *path = g_build_filename(here, named, NULL);
        setenv(setting_rows[SETTING_POLICY].variable, path, true);
    }
    struct plan *plan = plan_make(&request);
    if (!plan)
        cli_fail("There is no memory left.");
    else if (!request.without_rules)
        lint_plan(plan);
    return plan;
}

bool launch_plan_refuses(const struct plan *plan)
{
    bool refused = false;
    for (const struct rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++) {
        if (rule->action == ACTION_REFUSE && rule->truth == TRUTH_YES) {
            cli_fail("%s: this site refuses the launch%s%s: %s", rule->place,
                     *rule->conditions ? ", as " : "", rule->conditions, rule->reason);
            refused = true;
        }
    }
    return refused;
}
