// Symbol look-ups that go to the dynamic loader itself, past Laggard's own dlsym and exports.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Sanitizers call dlsym before they can run instrumented code.
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *loader_dlsym(void);
void *loader_lookup(void *handle, const char *name);
bool loader_is_ours(const void *address);

// A handle on the loaded object that holds the address, or NULL. The caller closes it.
void *loader_open_holder(const void *address);
// A handle on the first loaded object whose file name starts so, or NULL. The caller closes it.
void *loader_open_loaded(const char *file_prefix);
// What code at `caller` would have been bound to without Laggard, or NULL.
void *loader_lookup_for(const void *caller, const char *name);

struct loaded_object {
    uintptr_t start, end;
    uintptr_t base;
    const char *path; // empty for the program
    const void *headers;
    unsigned header_count;
};

bool loader_find_object(const void *address, struct loaded_object *object);
