#include "analyzers/model/code.h"

#include <string.h>

#include "analyzers/model/layers.h"
#include "tracer/format/hash.h"

static void free_module(struct module *module)
{
    g_free(module->path);
    g_free(module->build_id);
    g_free(module);
}

static void free_site(struct site *site)
{
    g_free(site->addresses);
    g_free(site->line_ids);
    g_free(site);
}

struct code *code_new(void)
{
    struct code *code = g_new0(struct code, 1);
    code->modules = g_ptr_array_new_with_free_func((GDestroyNotify)free_module);
    code->sites = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_site);
    code->python_lines = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return code;
}

void code_free(struct code *code)
{
    g_ptr_array_unref(code->modules);
    g_hash_table_unref(code->sites);
    g_hash_table_unref(code->python_lines);
    snapshots_clear(&code->snapshots);
    g_free(code);
}

static void add_module(struct code *code, const struct record *record)
{
    EACH (struct module, known, code->modules)
        if (known->place.start == record->module.start)
            return;
    g_autofree char *text = record_dup_text(record);
    const char *space = strchr(text, ' ');
    struct module *module = g_new(struct module, 1);
    *module = (struct module){record->module, g_strdup(space ? space + 1 : text),
                              g_strndup(text, space ? space - text : 0)};
    g_ptr_array_add(code->modules, module);
}

static void add_site(struct code *code, int64_t id, struct site site)
{
    struct site *copy = g_new(struct site, 1);
    *copy = site;
    g_hash_table_insert(code->sites, KEY(id), copy);
}

void code_define(struct code *code, const struct record *record)
{
    if (record->type == RECORD_MODULE)
        add_module(code, record);
    else if (record->type == RECORD_SITE)
        add_site(code, record->site.id, (struct site){.addresses = record_dup_text(record)});
    else if (record->type == RECORD_PYTHON_SITE)
        add_site(code, record->python_site.id,
                 (struct site){.line_ids = record_dup_text(record),
                               .native = record->python_site.native});
    else if (record->type == RECORD_PYTHON_LINE)
        g_hash_table_insert(code->python_lines, KEY(record->python_line.id),
                            python_line_new(record, record->python_line.line));
    else if (record->type == RECORD_FUNCTION)
        snapshots_define_function(&code->snapshots, &record->function);
}

void code_observe(struct code *code, const struct record *record)
{
    snapshots_observe(&code->snapshots, record);
}

const struct module *code_module_at(const struct code *code, uint64_t address)
{
    EACH (struct module, module, code->modules)
        if (address >= (uint64_t)module->place.start && address < (uint64_t)module->place.end)
            return module;
    return NULL;
}

GPtrArray *code_python_lines(const struct code *code, const struct site *site)
{
    GPtrArray *lines = g_ptr_array_new();
    char *at = site ? site->line_ids : NULL;
    for (uint64_t id; at && (id = g_ascii_strtoull(at, &at, 16));) {
        struct python_line *line = g_hash_table_lookup(code->python_lines, KEY(id));
        if (line)
            g_ptr_array_add(lines, line);
    }
    return lines;
}

// Code that was generated as the job ran is in no module, and lies elsewhere in each process.
static uint64_t native_identity(const struct code *code, char *addresses)
{
    uint64_t identity = 0;
    for (uint64_t address; (address = g_ascii_strtoull(addresses, &addresses, 16));) {
        const struct module *module = code_module_at(code, address);
        identity = hash_mix(identity, module ? address - module->place.base : 0);
    }
    return identity;
}

// Hosts may keep the program in different folders, and each rank names the files it generates.
// The interpreter's own native frames change as it warms up, so only a caller of the job's counts.
static uint64_t python_identity(const struct code *code, const struct site *site, uint64_t caller)
{
    g_autoptr(GPtrArray) lines = code_python_lines(code, site);
    uint64_t identity = 0;
    EACH (struct python_line, line, lines) {
        const char *file = layer_is_generated(line->file) ? "" : basename(line->file);
        identity = hash_mix(identity, hash_bytes(file, strlen(file)));
        identity = hash_mix(identity, hash_bytes(line->function, strlen(line->function)));
        identity = hash_mix(identity, line->number);
    }
    const struct module *module = code_module_at(code, caller);
    if (identity && module && layer_of_native(module->path, NULL) == LAYER_JOB)
        identity = hash_mix(identity, caller - module->place.base);
    return identity;
}

uint64_t code_site_identity(const struct op *op)
{
    const struct code *code = op->member->process->code;
    struct site *site = g_hash_table_lookup(code->sites, KEY(op->site));
    if (site && !site->identity)
        site->identity = site->addresses ? native_identity(code, site->addresses)
                                         : python_identity(code, site, op->caller);
    return site ? site->identity : 0;
}

bool code_site_is_exact(const struct op *op)
{
    return !op->site_inferred && code_site_identity(op);
}
