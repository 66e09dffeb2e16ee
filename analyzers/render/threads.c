#include "analyzers/render/threads.h"

#include <inttypes.h>

#include "analyzers/diagnose/frames.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/render/terminal.h"

static void print_frames(FILE *out, const char *label, GPtrArray *frames)
{
    EACH (struct frame, frame, frames) {
        terminal_line(out, "    %-7s %s", label, frame->text);
        label = "";
    }
}

static void print_task(FILE *out, const struct code *code, const struct task *task, size_t alike)
{
    g_autoptr(GPtrArray) python = frames_of_python(task->python);
    g_autoptr(GPtrArray) native = frames_of_native(code, task->parts[TASK_ADDRESSES]);
    if (alike > 1)
        terminal_line(out, "  %s, and %zu more like it", words_task(task), alike - 1);
    else
        terminal_line(out, "  %s", words_task(task));
    print_frames(out, "Python:", python);
    print_frames(out, "stack:", native);
}

// Equal for the threads of a pool that wait in one place.
static char *likeness(const struct task *task)
{
    GString *key = g_string_new("");
    g_string_printf(key, "%" PRId64 " %s %s", task->record.roles, task->parts[TASK_STATE],
                    task->parts[*task->parts[TASK_ADDRESSES] ? TASK_ADDRESSES : TASK_NAME]);
    EACH (struct python_line, line, task->python)
        g_string_append_printf(key, " %s:%" PRId64, line->file, line->number);
    return g_string_free(key, false);
}

static void print_tasks(FILE *out, const struct code *code, GPtrArray *tasks)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (struct task, task, tasks) {
        char *key = likeness(task);
        g_hash_table_insert(counts, key, KEY((size_t)g_hash_table_lookup(counts, key) + 1));
    }
    EACH (struct task, task, tasks) {
        g_autofree char *key = likeness(task);
        size_t alike = (size_t)g_hash_table_lookup(counts, key);
        if (g_hash_table_remove(counts, key))
            print_task(out, code, task, alike);
    }
}

bool render_threads(const struct process *process, FILE *out)
{
    const struct snapshot *snapshot = snapshots_last(&process->code->snapshots);
    if (!snapshot)
        return false;
    int64_t rank = process_launcher_rank(process);
    g_autofree char *who = rank < 0 ? g_strdup("") : g_strdup_printf("rank %" PRId64 ", ", rank);
    terminal_line(out, "%s%s, pid %" PRId64 ": %u of %" PRId64 " threads, %s%s", who, process->host,
                  process->pid, snapshot->tasks->len, snapshot->record.threads,
                  words_snapshot(snapshot),
                  snapshot_is_current(snapshot, process) ? "" : "; it went on afterwards");
    print_tasks(out, process->code, snapshot->tasks);
    fputc('\n', out);
    words_release();
    return true;
}
