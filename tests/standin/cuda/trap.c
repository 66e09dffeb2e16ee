/* Sticky errors. */
#include "tests/standin/cuda/driver.h"
#include "tests/standin/trouble.h"

#include <unistd.h>

static void run_trap(void *const *params, void *globals)
{
    (void)globals;
    CUcontext context = *(CUcontext *)params[0];
    pthread_mutex_lock(&driver_lock);
    context->error = CUDA_ERROR_LAUNCH_FAILED;
    pthread_cond_broadcast(&driver_progress);
    pthread_mutex_unlock(&driver_lock);
    /* Nothing behind it on its stream ever runs. */
    for (;;)
        pause();
}

void standin_cuda_trap(CUstream handle)
{
    static const struct kernel trap = {.run = run_trap, .param_sizes = {sizeof(CUcontext)}};
    CUstream stream = stream_resolve(handle);
    stream_submit(stream,
                  launch_new(&(struct CUfunc_st){.kernel = &trap}, (void *[]){&stream->context}));
}
