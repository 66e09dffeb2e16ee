// A process's loaded code, and the stacks that were taken in it.
#pragma once

#include "analyzers/model/job.h"
#include "analyzers/model/snapshots.h"

struct module {
    struct record_module place;
    char *path;
    char *build_id; // in hex, or empty
};

struct site {
    char *addresses;   // in hex, innermost first; NULL for a site in Python
    char *line_ids;    // likewise, for a site in Python
    int64_t native;    // the site of the native stack that a Python site was first seen with
    uint64_t identity; // 0 until asked for
};

struct code {
    GPtrArray *modules;
    GHashTable *sites;        // by id
    GHashTable *python_lines; // by id
    struct snapshots snapshots;
};

struct code *code_new(void);
void code_free(struct code *code);
// Definitions, in the first pass; and every record, in the second.
void code_define(struct code *code, const struct record *record);
void code_observe(struct code *code, const struct record *record);
// The module that holds the address, or NULL.
const struct module *code_module_at(const struct code *code, uint64_t address);
// A site's struct python_line, innermost first. The caller frees the array.
GPtrArray *code_python_lines(const struct code *code, const struct site *site);
// Equal for the same place in the program, in any process. 0 if the operation's site is unknown.
uint64_t code_site_identity(const struct op *op);
// True if the site tells the operation from others of its signature, and is no guess.
bool code_site_is_exact(const struct op *op);
