// What is known of NCCL's settings and versions. docs/policy.md holds the same rows.
#pragma once

#include <stdbool.h>

// Which ranks of a communicator must agree.
enum agreement_scope {
    AMONG_ALL,
    WITHIN_HOST,
    ACROSS_HOSTS, // all, if they are on several hosts
};

#define DEFAULT_AUTOMATIC "automatic" // and taken to differ from any value
#define DEFAULT_UNKNOWN "detected"    // and so not compared

struct agreed_setting {
    const char *name;
    const char *fallback;
    enum agreement_scope scope;
    const char *decides; // what each rank works out from it, without asking the others
};

enum problem_weight {
    PROBLEM_FINDING,
    PROBLEM_NOTE,
    PROBLEM_NOTE_IF_HUNG, // with no other cause found
};

struct known_problem {
    const char *conditions; // as in a policy rule, with RANKS and HOSTS for the job's size
    enum problem_weight weight;
    bool hangs_in_call;
    const char *problem;
    const char *remedy;
    const char *source;
};

// Each ends with an empty row.
extern const struct agreed_setting agreed_settings[];
extern const struct known_problem known_problems[];
