#include "tracer/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

BEFORE_SANITIZERS dlsym_function *loader_dlsym(void)
{
    // Volatile rather than atomic, for the sanitizers' sake. Racing threads store the same value.
    static dlsym_function *volatile real;
    if (!real)
        real = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    return real;
}

void *loader_lookup(void *handle, const char *name)
{
    // Not a tail call: RTLD_NEXT must count from this library.
    void *volatile found = loader_dlsym()(handle, name);
    return found;
}

static int match_address(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct loaded_object *wanted = data;
    struct loaded_object object = {
        UINTPTR_MAX, 0, info->dlpi_addr, info->dlpi_name, info->dlpi_phdr, info->dlpi_phnum};
    for (unsigned i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_LOAD)
            continue;
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        object.start = start < object.start ? start : object.start;
        object.end = start + info->dlpi_phdr[i].p_memsz;
    }
    if (wanted->start < object.start || wanted->start >= object.end)
        return 0;
    *wanted = object;
    return 1;
}

bool loader_find_object(const void *address, struct loaded_object *object)
{
    object->start = (uintptr_t)address;
    return dl_iterate_phdr(match_address, object);
}

bool loader_is_ours(const void *address)
{
    struct loaded_object object;
    return loader_find_object((void *)loader_is_ours, &object) &&
           (uintptr_t)address >= object.start && (uintptr_t)address < object.end;
}

void *loader_open_holder(const void *address)
{
    struct loaded_object object;
    if (!loader_find_object(address, &object) || !*object.path)
        return NULL;
    return dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD);
}

static int match_name(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    char *prefix_then_path = data;
    if (strncmp(basename(info->dlpi_name), prefix_then_path, strlen(prefix_then_path)) != 0)
        return 0;
    snprintf(prefix_then_path, PATH_MAX, "%s", info->dlpi_name);
    return 1;
}

void *loader_open_loaded(const char *file_prefix)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", file_prefix);
    return dl_iterate_phdr(match_name, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *loader_lookup_for(const void *caller, const char *name)
{
    // The global scope first, then the caller's own dependencies, which RTLD_LOCAL hides from it.
    void *found = loader_lookup(RTLD_NEXT, name);
    void *holder = found ? NULL : loader_open_holder(caller);
    if (holder) {
        found = loader_lookup(holder, name);
        dlclose(holder);
    }
    return loader_is_ours(found) ? NULL : found;
}
