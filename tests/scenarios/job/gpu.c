/* A rank's device, stream, buffers and compute kernel. */
#include "tests/scenarios/job/job.h"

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
    gpu_set_compute_us(rank, options.compute_us);
}

void gpu_close(struct rank *rank)
{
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
