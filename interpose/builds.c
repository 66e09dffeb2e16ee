#include "interpose/builds.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "tracer/journal.h"
#include "tracer/loader.h"
#include "tracer/policy/version.h"
#include "tracer/sites.h"

// Under any file name, RCCL depends on HIP.
static bool is_rccl(const struct nccl_copy *copy)
{
    void *library = loader_open_holder((void *)copy->start);
    bool uses_hip = library && loader_lookup(library, "hipGetDeviceCount");
    if (library)
        dlclose(library);
    dlerror();
    return uses_hip || strncmp(basename(copy->path), "librccl", strlen("librccl")) == 0;
}

struct build builds_identify(const struct nccl_copy *copy)
{
    struct build build = {0};
    struct loaded_object object;
    if (!copy || !loader_find_object((void *)copy->start, &object))
        return build;
    build.is_rccl = is_rccl(copy);
    const ElfW(Phdr) *part = object.headers;
    for (const ElfW(Phdr) *end = part + object.header_count; part < end; part++)
        if (part->p_type == PT_NOTE && !*build.id)
            sites_append_build_id(build.id, (char *)object.base + part->p_vaddr, part->p_memsz);
    return build;
}

void builds_record(const struct nccl_copy *copy, const struct build *build)
{
    const char *library = build->is_rccl ? "rccl" : "nccl";
    journal_fact(FACT_VERSION, SOURCE_LAGGARD, "%s=" VERSION_FORMAT, library,
                 VERSION_PARTS(copy->version));
    if (*build->id)
        journal_fact(FACT_VERSION, SOURCE_LAGGARD, "%s-build=%s", library, build->id);
}
