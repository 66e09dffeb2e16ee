// Conditions such as: nccl<2.29.3 and arch=aarch64 and NCCL_ALGO is set
#pragma once

enum truth {
    TRUTH_NO,
    TRUTH_AWAITS_VERSION,
    TRUTH_YES,
};

struct situation {
    int nccl_version;
    const char *architecture;
    const char *(*value_of)(const char *name, void *data); // NULL if unset
    void *data;
};

// Moves `*at` past the conditions. Returns what is wrong with them, or NULL.
const char *conditions_skip(const char **at);
// Asks for every variable that they name. With no conditions, yes; with faulty ones, no.
enum truth conditions_test(const char *text, const struct situation *situation);
