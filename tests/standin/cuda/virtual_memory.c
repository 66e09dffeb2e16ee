/* Reserving addresses, and mapping memory at them. Physical memory is a memfd, so that a second
 * mapping of it outlives the first, as a peer's does. */
#include "tests/standin/cuda/driver.h"

#include <sys/mman.h>
#include <unistd.h>

#define MAX_MAPPINGS 1024

struct physical {
    int file;
    unsigned references;
    bool shareable;
};

static struct mapping {
    CUdeviceptr address;
    size_t size;
    struct physical *physical; /* NULL in a free row */
} mappings[MAX_MAPPINGS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static CUresult unlock(bool succeeded)
{
    pthread_mutex_unlock(&lock);
    return succeeded ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static struct mapping *mapping_at(CUdeviceptr address)
{
    for (struct mapping *row = mappings; row < mappings + MAX_MAPPINGS; row++)
        if (row->physical && address - row->address < row->size)
            return row;
    return NULL;
}

static void release(struct physical *physical)
{
    if (--physical->references > 0)
        return;
    close(physical->file);
    free(physical);
}

static void *reserve(CUdeviceptr address, size_t size, int flags)
{
    return mmap((void *)address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    (void)alignment, (void)flags;
    *address = (CUdeviceptr)reserve(hint, size, 0);
    return (void *)*address == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *wanted, unsigned long long flags)
{
    (void)flags;
    struct physical made = {memfd_create("stand-in", MFD_CLOEXEC), 1, wanted->requestedHandleTypes};
    if (ftruncate(made.file, size) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = (uintptr_t)duplicate(&made, sizeof made);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    pthread_mutex_lock(&lock);
    release((struct physical *)handle);
    return unlock(true);
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    (void)flags;
    struct physical *physical = (struct physical *)handle;
    pthread_mutex_lock(&lock);
    struct mapping *row = mappings;
    while (row < mappings + MAX_MAPPINGS && row->physical)
        row++;
    if (row == mappings + MAX_MAPPINGS || mapping_at(address) ||
        mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, physical->file,
             offset) == MAP_FAILED)
        return unlock(false);
    physical->references++;
    *row = (struct mapping){address, size, physical};
    return unlock(true);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    (void)access, (void)count;
    pthread_mutex_lock(&lock);
    return unlock(mapping_at(address) && mapping_at(address + size - 1));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    pthread_mutex_lock(&lock);
    CUdeviceptr at = address;
    for (struct mapping *row; at < address + size && (row = mapping_at(at)); at += row->size) {
        reserve(row->address, row->size, MAP_FIXED);
        release(row->physical);
        row->physical = NULL;
    }
    return unlock(at == address + size);
}

/* Any address that is not mapped here is taken for a large plain allocation. */
CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    pthread_mutex_lock(&lock);
    const struct mapping *row = mapping_at(address);
    *base = row ? row->address : address;
    *size = row ? row->size : 1 << 20;
    return unlock(true);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    pthread_mutex_lock(&lock);
    const struct mapping *row = mapping_at((CUdeviceptr)address);
    if (row) {
        row->physical->references++;
        *handle = (uintptr_t)row->physical;
    }
    return unlock(row);
}

CUresult cuMemExportToShareableHandle(void *exported, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    (void)type, (void)flags;
    const struct physical *physical = (struct physical *)handle;
    if (!physical->shareable)
        return CUDA_ERROR_INVALID_VALUE;
    *(int *)exported = dup(physical->file);
    return CUDA_SUCCESS;
}
