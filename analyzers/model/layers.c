#include "analyzers/model/layers.h"

#include <fnmatch.h>
#include <string.h>

#define ANY_OF(text, ...) matches(text, (const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

static bool is_installed(const char *path)
{
    return ANY_OF(path, "*/site-packages/*", "*/dist-packages/*");
}

enum layer layer_of_native(const char *module_path, const char *function)
{
    const char *name = basename(module_path);
    if (ANY_OF(name, "libc[.-]*", "libpthread[.-]*", "linux-vdso.*"))
        return LAYER_LIBC;
    // These say that the thread is waiting for the GIL.
    if (function && ANY_OF(function, "PyEval_RestoreThread", "PyEval_AcquireThread", "take_gil"))
        return LAYER_LIBRARY;
    if (ANY_OF(name, "ld-*.so*", "libstdc++.*", "libgcc_s.*", "libgomp*", "libffi*", "_ctypes.*",
               "_cffi_backend.*", "python", "python3*", "libpython3*", "liblaggard.*",
               "lib[at]san.*"))
        return LAYER_RUNTIME;
    if (function && ANY_OF(function, "_start", "std::*", "__gnu_cxx::*", "pybind11::*",
                           "c10::impl::*", "c10::Dispatcher::*", "at::_ops::*"))
        return LAYER_RUNTIME;
    if (!is_installed(module_path) && !ANY_OF(name, "libtorch*", "libc10*", "libcuda*", "libnccl*",
                                              "libcupti*", "libcublas*", "libcudnn*"))
        return LAYER_JOB;
    return function && !ANY_OF(function, "c10d::ProcessGroup*", "c10d::ops::*", "c10::*",
                               "torch::autograd::*", "torch::cuda::nccl::*")
               ? LAYER_LIBRARY
               : LAYER_PLUMBING;
}

bool layer_is_generated(const char *file)
{
    return ANY_OF(file, "<eval_with_key>*", "*/torchinductor_*", "*/inductor_cache/*");
}

enum layer layer_of_python(const char *file)
{
    if (layer_is_generated(file) ||
        ANY_OF(file, "<frozen *", "*-packages/torch/*", "*/torch/distributed/*", "*/torch/nn/*",
               "*/torch/autograd/*", "*/torch/utils/*", "*/torch/_*", "*/vllm/distributed/*",
               "*/deepspeed/comm/*"))
        return LAYER_PLUMBING;
    if (is_installed(file))
        return LAYER_LIBRARY;
    // The standard library, and the stub by which pip starts an installed program.
    bool is_stub = ANY_OF(file, "*/bin/*") && !strchr(basename(file), '.');
    return is_stub || ANY_OF(file, "*/lib/python3.*", "*/lib64/python3.*") ? LAYER_PLUMBING
                                                                           : LAYER_JOB;
}
