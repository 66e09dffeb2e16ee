// Laggard's own settings, declared once. Help text and docs derive from the table.
#pragma once

#include <stdbool.h>

// S(NAME, default, choices or NULL, help). A numeric default makes the setting a number.
// clang-format off
#define SETTING_TABLE(S) \
    S(DIR, "./laggard-traces", NULL, "Where traces are written.") \
    S(DISABLE, "0", "0|1", "1 only forwards calls: no policy and no trace.") \
    S(TRACE, "1", "0|1", "0 applies the policy and records nothing.") \
    S(POLICY, "", NULL, "A policy file, which is read after the site's and the user's.") \
    S(STACKS, "1", "0|1", "0 takes no Python lines or thread stacks, and catches no signal.") \
    S(GPU, "auto", "auto|cupti|marks|off", "How kernels are timed.") \
    S(PAYLOAD, "0", NULL, "N checks the data of one operation in N, on the GPU. 0 checks none.") \
    S(SYMBOLS, "", NULL, "Folders, separated by colons, in which reports look for symbols.") \
    S(SPOOL, "", NULL, "A tmpfs folder for the journal. Unset: $XDG_RUNTIME_DIR, else /dev/shm.") \
    S(DISK_MIB, "128", NULL, "Disk that a process may use. Its oldest segments make room.") \
    S(KEEP_FREE_MIB, "256", NULL, "Writing stops before it would leave less than this free.")
// clang-format on

#define SETTING_CONSTANT(name, ...) SETTING_##name,
enum setting {
    SETTING_TABLE(SETTING_CONSTANT) SETTING_COUNT
};

// The choices of LAGGARD_GPU, in order.
enum gpu_mode {
    GPU_MODE_AUTO,
    GPU_MODE_CUPTI,
    GPU_MODE_MARKS,
    GPU_MODE_OFF,
};

struct setting_row {
    const char *variable;
    const char *fallback;
    const char *choices;
    const char *help;
};

extern const struct setting_row setting_rows[SETTING_COUNT];

// An empty variable counts as unset.
const char *setting_text(enum setting setting);
// The number, or the index of the choice. An invalid value gives the default.
long setting_number(enum setting setting);
bool setting_is_valid(enum setting setting);
