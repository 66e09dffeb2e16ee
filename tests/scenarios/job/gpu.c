/* A rank's device, stream, buffers and compute kernel. */
#include "tests/scenarios/job/job.h"
#include "tests/standin/trouble.h"

#include <dlfcn.h>

#define MOST_MEMORY_TO_TAKE (4ULL << 30)

/* The duration is read from memory, so that it can change between the replays of a graph. */
static const char compute_ptx[] = ".version 7.0\n"
                                  ".target sm_75\n"
                                  ".address_size 64\n"
                                  ".visible .entry job_compute(.param .u64 duration_ns)\n"
                                  "{\n"
                                  "    .reg .u64 address, now, end;\n"
                                  "    .reg .pred early;\n"
                                  "    ld.param.u64 address, [duration_ns];\n"
                                  "    ld.volatile.u64 end, [address];\n"
                                  "    mov.u64 now, %globaltimer;\n"
                                  "    add.u64 end, end, now;\n"
                                  "spin:\n"
                                  "    mov.u64 now, %globaltimer;\n"
                                  "    setp.lt.u64 early, now, end;\n"
                                  "    @early bra spin;\n"
                                  "    ret;\n"
                                  "}\n"
                                  ".visible .entry job_trap()\n"
                                  "{\n"
                                  "    trap;\n"
                                  "}\n";

void gpu_open(struct rank *rank)
{
    int devices;
    CUdevice device;
    CUDA(cuDeviceGetCount(&devices));
    CUDA(cuDeviceGet(&device, rank->id % devices));
    CUDA(cuDevicePrimaryCtxRetain(&rank->context, device));
    CUDA(cuCtxSetCurrent(rank->context));
    /* A blocking stream, so that its kernels wait for the plain copies before them. */
    CUDA(cuStreamCreate(&rank->stream, CU_STREAM_DEFAULT));
    CUDA(cuModuleLoadData(&rank->module, compute_ptx));
    CUDA(cuModuleGetFunction(&rank->compute, rank->module, "job_compute"));

    size_t slot_bytes = sizeof(float) * ELEMENTS * options.ranks;
    CUDA(cuMemAlloc(&rank->duration, sizeof(uint64_t)));
    CUDA(cuMemAlloc(&rank->input, slot_bytes));
    CUDA(cuMemAlloc(&rank->output, slot_bytes * MAX_OPERATIONS));
    CUDA(cuMemAlloc(&rank->scratch, sizeof(float) * SCRATCH_ELEMENTS));
    gpu_set_compute_us(rank, options.compute_us);
}

void gpu_close(struct rank *rank)
{
    CUDA(cuMemFree(rank->scratch));
    CUDA(cuMemFree(rank->output));
    CUDA(cuMemFree(rank->input));
    CUDA(cuMemFree(rank->duration));
    CUDA(cuModuleUnload(rank->module));
    CUDA(cuStreamDestroy(rank->stream));
}

void gpu_set_compute_us(struct rank *rank, int64_t duration)
{
    uint64_t duration_ns = duration * 1000;
    CUDA(cuMemcpyHtoD(rank->duration, &duration_ns, sizeof duration_ns));
}

void gpu_compute(struct rank *rank)
{
    void *params[] = {&rank->duration};
    CUDA(cuLaunchKernel(rank->compute, 1, 1, 1, 1, 1, 1, 0, rank->stream, params, NULL));
}

/* The compute comes first, so that the step's operation is queued by the time of the trap. */
void gpu_trap(struct rank *rank)
{
    __typeof__(standin_cuda_trap) *standin_trap = dlsym(RTLD_DEFAULT, "standin_cuda_trap");
    CUfunction trap = NULL;
    if (!standin_trap)
        CUDA(cuModuleGetFunction(&trap, rank->module, "job_trap"));
    gpu_set_compute_us(rank, 200000);
    gpu_compute(rank);
    if (standin_trap)
        standin_trap(rank->stream);
    else
        CUDA(cuLaunchKernel(trap, 1, 1, 1, 1, 1, 1, 0, rank->stream, NULL, NULL));
}

void gpu_fill_memory(void)
{
    size_t taken = 0;
    for (size_t size = 256 << 20; size >= 1 << 20; size /= 2)
        for (CUdeviceptr memory; cuMemAlloc(&memory, size) == CUDA_SUCCESS;)
            if ((taken += size) > MOST_MEMORY_TO_TAKE)
                quit(EXIT_SKIP, "only MPS can give one process a memory limit of its own");
}
