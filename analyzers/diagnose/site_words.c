#include <inttypes.h>
#include <string.h>

#include "analyzers/diagnose/frames.h"
#include "analyzers/diagnose/words.h"

enum {
    FRAMES_SHOWN = 3
};

static unsigned append_best(GString *phrase, GPtrArray *frames)
{
    unsigned quotas[LAYER_COUNT + 1] = {0};
    quotas[frames_best_layer(frames)] = FRAMES_SHOWN;
    return frames_append(phrase, frames, quotas, false);
}

// A job that runs under a trainer's loop has few lines of its own, so that package's is named too.
static void append_python(GString *phrase, GPtrArray *frames)
{
    append_best(phrase, frames);
    EACH (struct frame, frame, frames) {
        if (frame->layer == LAYER_LIBRARY && frames_best_layer(frames) == LAYER_JOB)
            g_string_append_printf(phrase, ", via %s", frame->text);
        if (frame->layer <= LAYER_LIBRARY)
            break;
    }
}

const char *words_place(const struct process *process, int64_t caller, int64_t site, bool inferred)
{
    if (!caller && !site)
        return "an unrecorded site";
    const struct code *code = process->code;
    const struct site *known = g_hash_table_lookup(code->sites, KEY(site));
    g_autoptr(GPtrArray) lines = code_python_lines(code, known);
    if (known && known->line_ids) {
        known = g_hash_table_lookup(code->sites, KEY(known->native));
        inferred = true;
    }
    // The stack's first frame is the caller, which is known for every call.
    g_autofree char *addresses = g_strdup_printf(
        "%" PRIx64 "%s", caller, known && known->addresses ? strchrnul(known->addresses, ' ') : "");
    g_autoptr(GPtrArray) native = frames_of_native(code, addresses);
    g_autoptr(GPtrArray) python = frames_of_python(lines);

    GString *phrase = g_string_new("");
    if (!python->len || frames_best_layer(native) == LAYER_JOB) {
        if (append_best(phrase, native) > 0 && inferred)
            g_string_append(phrase, " (stack inferred)");
        g_string_append(phrase, python->len ? ", under " : "");
    }
    append_python(phrase, python);
    return words_keep(phrase);
}

const char *words_site(const struct op *op)
{
    return words_place(op->member->process, op->caller, op->site, op->site_inferred);
}

static const char *state_words(char state)
{
    switch (state) {
    case 'R':
        return "running";
    case 'S':
        return "asleep";
    case 'D':
        return "in an uninterruptible wait";
    case 'T':
    case 't':
        return "stopped";
    case 'Z':
    case 'X':
        return "ending";
    default:
        return "blocked";
    }
}

const char *words_task(const struct task *task)
{
    GString *phrase = g_string_new("");
    g_string_printf(phrase, "thread %" PRId64 " (%s)", task->record.tid, task->parts[TASK_NAME]);
    bool calls = task->record.roles & ROLE_CALLS_NCCL, holds = task->record.roles & ROLE_HOLDS_GIL;
    if (calls || holds)
        g_string_append_printf(phrase, ", which %s%s%s,", calls ? "calls NCCL" : "",
                               calls && holds ? " and " : "", holds ? "holds the GIL" : "");
    // The state of a thread that took the signal is only that of Laggard's handler.
    if (task->record.roles & ROLE_SIGNALLED)
        return words_keep(g_string_append(phrase, " took the signal"));
    g_string_append_printf(phrase, " was %s", state_words(*task->parts[TASK_STATE]));
    if (*task->parts[TASK_WAIT])
        g_string_append_printf(phrase, " in %s", task->parts[TASK_WAIT]);
    return words_keep(phrase);
}

const char *words_snapshot(const struct snapshot *snapshot)
{
    const struct record_snapshot *record = &snapshot->record;
    GString *phrase = g_string_new("");
    if (record->signal)
        g_string_printf(phrase, "at signal %" PRId64 " (%s)", record->signal,
                        g_strsignal((int)record->signal));
    else
        g_string_printf(phrase, "after %s with no NCCL progress",
                        words_duration(record->time - CLAMP(record->since, 0, record->time)));
    return words_keep(phrase);
}
