#include "analyzers/model/code.h"

#include <string.h>

#include "tracer/format/hash.h"

static void free_module(struct module *module)
{
    g_free(module->path);
    g_free(module);
}

struct code *code_new(void)
{
    struct code *code = g_new0(struct code, 1);
    code->modules = g_ptr_array_new_with_free_func((GDestroyNotify)free_module);
    code->sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return code;
}

void code_free(struct code *code)
{
    g_ptr_array_unref(code->modules);
    g_hash_table_unref(code->sites);
    g_free(code);
}

static void add_module(struct code *code, const struct record *record, const char *text)
{
    EACH (struct module, known, code->modules)
        if (known->place.start == record->module.start)
            return;
    const char *space = strchr(text, ' ');
    struct module *module = g_new(struct module, 1);
    *module = (struct module){record->module, g_strdup(space ? space + 1 : text)};
    g_ptr_array_add(code->modules, module);
}

void code_define(struct code *code, const struct record *record)
{
    g_autofree char *text = record_dup_text(record);
    if (record->type == RECORD_MODULE)
        add_module(code, record, text);
    else if (record->type == RECORD_SITE)
        g_hash_table_insert(code->sites, KEY(record->site.id), g_steal_pointer(&text));
}

void code_observe(struct code *code, const struct record *record)
{
    (void)code;
    (void)record;
}

const struct module *code_module_at(const struct code *code, uint64_t address)
{
    EACH (struct module, module, code->modules)
        if (address >= (uint64_t)module->place.start && address < (uint64_t)module->place.end)
            return module;
    return NULL;
}

uint64_t code_site_identity(const struct op *op)
{
    const struct code *code = op->member->process->code;
    char *at = g_hash_table_lookup(code->sites, KEY(op->site));
    uint64_t identity = 0;
    for (uint64_t address; at && (address = g_ascii_strtoull(at, &at, 16));) {
        const struct module *module = code_module_at(code, address);
        identity = hash_mix(identity, address - (module ? module->place.base : 0));
    }
    return identity;
}

bool code_site_is_exact(const struct op *op)
{
    return op->site && !op->site_inferred;
}
