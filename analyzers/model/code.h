// A process's loaded code, and the stacks that were taken in it.
#pragma once

#include "analyzers/model/job.h"

struct module {
    struct record_module place;
    char *path;
};

struct code {
    GPtrArray *modules;
    GHashTable *sites; // id to the text of the stack
};

struct code *code_new(void);
void code_free(struct code *code);
// Definitions, in the first pass; and every record, in the second.
void code_define(struct code *code, const struct record *record);
void code_observe(struct code *code, const struct record *record);
// The module that holds the address, or NULL.
const struct module *code_module_at(const struct code *code, uint64_t address);
// Equal for the same place in the program, in any process. 0 if the operation's site is unknown.
uint64_t code_site_identity(const struct op *op);
// True if the site tells the operation from others of its signature, and is no guess.
bool code_site_is_exact(const struct op *op);
