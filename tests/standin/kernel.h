/* C functions that take the place of GPU kernels. */
#ifndef STANDIN_KERNEL_H
#define STANDIN_KERNEL_H

#include <stddef.h>

#define KERNEL_MAX_PARAMS 8

struct kernel {
    const char *name;
    void (*run)(void *const *params, void *globals);
    size_t param_sizes[KERNEL_MAX_PARAMS]; /* 0 after the last */
    size_t globals_size;                   /* of its module's variables, which start as zero */
};

/* Told when a graph takes (+1) or drops (-1) a launch with this first parameter. */
typedef void graph_hold(const void *param, int change);

#define NATIVE_IMAGE_MAGIC "stand-in kernels"

/* What a stand-in library gives cuModuleLoadData to bring kernels of its own. */
struct native_image {
    char magic[sizeof NATIVE_IMAGE_MAGIC];
    const struct kernel *kernels; /* ends with a NULL name */
    graph_hold *hold;
};

#endif
