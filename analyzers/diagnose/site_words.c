#include <inttypes.h>
#include <string.h>

#include "analyzers/diagnose/words.h"
#include "analyzers/model/code.h"

enum {
    FRAMES_SHOWN = 3
};

static void append_address(GString *phrase, const struct code *code, uint64_t address)
{
    const struct module *module = code_module_at(code, address);
    if (module)
        g_string_append_printf(phrase, "%s+", basename(module->path));
    g_string_append_printf(phrase, "0x%" PRIx64, address - (module ? module->place.base : 0));
}

const char *words_place(const struct process *process, int64_t caller, int64_t site, bool inferred)
{
    GString *phrase = g_string_new("");
    append_address(phrase, process->code, caller);
    // The stack's first frame is the caller, which is known for every call.
    const char *stack = g_hash_table_lookup(process->code->sites, KEY(site)) ?: "";
    unsigned shown = 1;
    for (; shown < FRAMES_SHOWN && (stack = strchr(stack, ' ')); shown++) {
        g_string_append(phrase, " < ");
        append_address(phrase, process->code, g_ascii_strtoull(++stack, NULL, 16));
    }
    return words_keep(g_string_append(phrase, shown > 1 && inferred ? " (stack inferred)" : ""));
}

const char *words_site(const struct op *op)
{
    return words_place(op->member->process, op->caller, op->site, op->site_inferred);
}
