#include "tests/standin/nccl/registration.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#define DRIVER(name) ((__typeof__(name) *)entry_point(#name))

#define RECLAIM_CALLS 10

/* Found by address alone. They are dropped after some calls outside a capture. */
static struct entry {
    struct entry *next;
    ncclComm_t comm;
    CUdeviceptr start, end;
    char *views[MAX_RANKS]; /* what each peer has mapped */
} * entries;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *entry_point(const char *name)
{
    void *found = NULL;
    __typeof__(cuGetProcAddress) *find =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    if (find(name, &found, 12000, CU_GET_PROC_ADDRESS_DEFAULT, NULL))
        abort();
    return found;
}

static CUdeviceptr segment_at(CUdeviceptr address, CUdeviceptr *start)
{
    size_t size;
    DRIVER(cuMemGetAddressRange)(start, &size, address);
    return *start + size;
}

static struct entry *entry_for(ncclComm_t comm, CUdeviceptr from, CUdeviceptr to)
{
    CUdeviceptr start, ignored, end = segment_at(from, &start);
    while (end < to)
        end = segment_at(end, &ignored);
    struct entry **link = &entries;
    while (*link && !((*link)->comm == comm && (*link)->start <= start && end <= (*link)->end))
        link = &(*link)->next;
    if (!*link)
        *link = duplicate(&(struct entry){.comm = comm, .start = start, .end = end}, sizeof **link);
    return *link;
}

static bool open_segment(char *view, CUdeviceptr start, size_t size)
{
    CUmemGenericAllocationHandle handle;
    int file;
    if (DRIVER(cuMemRetainAllocationHandle)(&handle, (void *)start))
        return false;
    bool exported = !DRIVER(cuMemExportToShareableHandle)(
        &file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    DRIVER(cuMemRelease)(handle);
    if (exported) {
        exported =
            mmap(view, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == view;
        close(file);
    }
    return exported;
}

/* What is written to a segment that was left out is lost. */
static char *open_view(const struct entry *entry, CUdeviceptr from, CUdeviceptr to)
{
    int version;
    ncclGetVersion(&version);
    if (version >= 23203) {
        from = entry->start;
        to = entry->end;
    } else if (version < 22902) {
        to = from + 1;
    }
    size_t size = entry->end - entry->start;
    char *view = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (view == MAP_FAILED)
        return NULL;
    for (CUdeviceptr start, end; from < to; from = end) {
        end = segment_at(from, &start);
        if (!open_segment(view + (start - entry->start), start, end - start)) {
            munmap(view, size);
            return NULL;
        }
    }
    return view;
}

static bool is_wanted(CUstream stream, const struct operation *operation)
{
    const char *setting = getenv("NCCL_GRAPH_REGISTER");
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (operation->kind >= SEND && operation->count && (!setting || strtol(setting, NULL, 0)) &&
        device_is_present())
        DRIVER(cuStreamIsCapturing)(stream, &status);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

/* The views stay, since a graph may still write to them. */
static void reclaim_now_and_then(void)
{
    static unsigned calls;
    pthread_mutex_lock(&lock);
    for (struct entry *entry; ++calls > RECLAIM_CALLS && (entry = entries); free(entry))
        entries = entry->next;
    calls = entries ? calls : 0;
    pthread_mutex_unlock(&lock);
}

void registration_apply(ncclComm_t comm, CUstream stream, struct operation *operation)
{
    if (!is_wanted(stream, operation)) {
        reclaim_now_and_then();
        return;
    }
    size_t bytes = operation->count * type_size(operation->type);
    CUdeviceptr from =
        (CUdeviceptr)(operation->kind == SEND ? operation->input : operation->output);
    pthread_mutex_lock(&lock);
    struct entry *entry = entry_for(comm, from, from + bytes);
    char **view = &entry->views[operation->peer];
    *view = *view ?: open_view(entry, from, from + bytes);
    if (*view) {
        operation->output = operation->kind == RECEIVE ? *view + (from - entry->start) : NULL;
        /* Ends of different types never meet, so a transfer with one registered end hangs. */
        operation->count = bytes;
        operation->type = ncclUint8;
    }
    pthread_mutex_unlock(&lock);
}
