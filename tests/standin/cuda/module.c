/* Modules: a table of C kernels, and the state of those that have been asked for. */
#include "tests/standin/cuda/driver.h"

struct CUmod_st {
    size_t count;
    struct CUfunc_st functions[];
};

CUresult cuModuleLoadData(CUmodule *loaded, const void *image)
{
    CUcontext context = context_current();
    const struct kernel *kernels = ptx_kernels;
    graph_hold *hold = NULL;
    if (strcmp(image, NATIVE_IMAGE_MAGIC) == 0) {
        kernels = ((const struct native_image *)image)->kernels;
        hold = ((const struct native_image *)image)->hold;
        context = NULL;
    } else if (!context) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    size_t count = 0;
    while (kernels[count].name)
        count++;
    CUmodule module = allocate(sizeof *module + count * sizeof module->functions[0]);
    module->count = count;
    for (size_t i = 0; i < count; i++)
        module->functions[i] =
            (struct CUfunc_st){.kernel = &kernels[i], .context = context, .hold = hold};
    *loaded = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name)
{
    for (size_t i = 0; i < module->count; i++) {
        CUfunction function = &module->functions[i];
        if (strcmp(function->kernel->name, name) != 0)
            continue;
        pthread_mutex_lock(&driver_lock);
        if (function->kernel->globals_size && !function->globals)
            function->globals = allocate(function->kernel->globals_size);
        pthread_mutex_unlock(&driver_lock);
        *found = function;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module)
{
    CUresult result = cuCtxSynchronize();
    if (result)
        return result;
    for (size_t i = 0; i < module->count; i++)
        free(module->functions[i].globals);
    free(module);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
    if (!function)
        return CUDA_ERROR_INVALID_VALUE;
    *name = function->kernel->name;
    return CUDA_SUCCESS;
}
