// What the launch policy makes of this environment: each setting's value, source and reason.
#pragma once

#include <stddef.h>
#include <sys/utsname.h>

#include "tracer/format/vocabulary.h"
#include "tracer/policy/conditions.h"

enum {
    PLAN_MAX_RULES = 256,
    PLAN_MAX_SETTINGS = 512,
    PLAN_MAX_WARNINGS = 32,
    PLAN_TEXT_SIZE = 1 << 20,
};

// In the order in which they are read.
enum layer {
    LAYER_BUILT_IN,
    LAYER_SITE,
    LAYER_USER,
    LAYER_NAMED,
    LAYER_COUNT,
};

enum action {
    ACTION_DEFAULT,
    ACTION_FORCE,
    ACTION_WARN,
    ACTION_REFUSE,
    ACTION_COUNT,
};

struct rule {
    enum action action;
    enum layer layer;
    const char *place;        // "file:line"
    const char *name, *value; // NULL unless it sets one
    const char *conditions;   // empty if it has none
    const char *reason;
    enum truth truth;
};

struct plan_setting {
    const char *name;
    const char *value; // in effect
    enum setting_source source;
    const char *place;            // of its rule or its line; NULL for the environment
    const struct rule *rule;      // that set it, or NULL
    const struct rule *overruled; // a default that lost to the user's value, or NULL
    const char *displaced;        // the user's value, if a rule forces another
    bool displaced_from_file;
};

struct plan {
    int nccl_version;
    struct utsname host;
    const char *files[LAYER_COUNT]; // those that were read
    bool is_full;                   // so that a choice may have been missed
    unsigned rule_count, setting_count, warning_count;
    size_t text_size;
    const char *warnings[PLAN_MAX_WARNINGS];
    struct plan_setting settings[PLAN_MAX_SETTINGS];
    struct rule rules[PLAN_MAX_RULES];
    char text[PLAN_TEXT_SIZE];
};

struct plan_request {
    int nccl_version;
    bool without_rules;
    const char *site_file; // NULL for the real one
    // Whether Laggard, here or in a parent process, put this value in the environment.
    bool (*is_ours)(const char *name, const char *value);
};

// NULL if there is no memory. Changes nothing, and points into the environment.
struct plan *plan_make(const struct plan_request *request);
void plan_free(struct plan *plan);
struct plan_setting *plan_find(struct plan *plan, const char *name);
// Whether this host has AMD's GPU driver and not NVIDIA's, so that its NCCL is RCCL.
bool plan_host_runs_rccl(void);

// Text that lasts as long as the plan.
__attribute__((format(printf, 2, 3))) const char *plan_keep(struct plan *plan, const char *format,
                                                            ...);
// Adds one printable line, unless it is there already.
__attribute__((format(printf, 2, 3))) void plan_warn(struct plan *plan, const char *format, ...);
