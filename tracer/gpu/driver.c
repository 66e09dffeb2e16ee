#include "tracer/gpu/driver.h"

#include <dlfcn.h>
#include <endian.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/journal.h"
#include "tracer/loader.h"

#define DRIVER_FILE "libcuda.so."

enum {
    ATTRIBUTE_MPS_ENABLED = 133 // not in headers before CUDA 12.3
};

struct driver driver;
atomic_bool driver_is_bound;
static pthread_mutex_t binding;
static _Atomic uint64_t recorded_devices;

bool driver_bind(void)
{
    if (driver_is_bound)
        return true;
    void *library = loader_open_loaded("libcuda.so");
    if (!library)
        return false;
    struct driver found;
    bool complete = true;
#define BIND(member, name, required, parameters)                                                   \
    found.member = (CUresult(*) parameters)loader_lookup(library, name);                           \
    complete &= found.member || !(required);
    DRIVER_TABLE(BIND)
    dlerror();
    pthread_mutex_lock(&binding);
    if (complete && !driver_is_bound) {
        driver = found;
        driver_is_bound = true;
    }
    pthread_mutex_unlock(&binding);
    return complete;
}

static void record_cuda_version(const char *name, int version)
{
    journal_fact(FACT_VERSION, SOURCE_LAGGARD, "%s=%d.%d", name, version / 1000,
                 version % 1000 / 10);
}

void driver_record_versions(void)
{
    int version = 0;
    if (driver.version(&version) == CUDA_SUCCESS)
        record_cuda_version("cuda-driver", version);

    // The driver's release is the end of its file name.
    struct loaded_object object;
    char path[PATH_MAX];
    if (loader_find_object((void *)driver.version, &object) && realpath(object.path, path) &&
        fnmatch(DRIVER_FILE "*.*", basename(path), 0) == 0)
        journal_fact(FACT_VERSION, SOURCE_LAGGARD, "driver=%s",
                     basename(path) + strlen(DRIVER_FILE));

    void *runtime = loader_open_loaded("libcudart");
    if (!runtime)
        return;
    int (*runtime_version)(int *) = (int (*)(int *))loader_lookup(runtime, "cudaRuntimeGetVersion");
    if (runtime_version && runtime_version(&version) == 0)
        record_cuda_version("cuda-runtime", version);
    dlclose(runtime);
}

void driver_record_device(CUdevice device)
{
    uint64_t bit = UINT64_C(1) << (unsigned)device % 64;
    union {
        CUuuid uuid;
        uint64_t half[2];
    } id;
    char bus_id[32];
    int mps = 0;
    if (driver.device_attribute)
        driver.device_attribute(&mps, ATTRIBUTE_MPS_ENABLED, device);
    if (!(atomic_fetch_or(&recorded_devices, bit) & bit) &&
        driver.device_uuid(&id.uuid, device) == CUDA_SUCCESS &&
        driver.device_bus_id(bus_id, sizeof bus_id, device) == CUDA_SUCCESS)
        JOURNAL_DEFINE(device, bus_id, .ordinal = device, .uuid_high = be64toh(id.half[0]),
                       .uuid_low = be64toh(id.half[1]), .mps = mps);
}

void driver_forget_after_fork(void)
{
    memset(&binding, 0, sizeof binding);
    recorded_devices = 0;
}

CUdevice driver_current_device(void)
{
    CUdevice device;
    return driver_is_bound && driver.current_device(&device) == CUDA_SUCCESS ? device : -1;
}

bool driver_primary_is_gone(CUdevice device)
{
    unsigned flags;
    int active = 0;
    return driver_is_bound && (driver.primary_state(device, &flags, &active) || !active);
}

bool driver_is_capturing(CUstream stream, struct stream_capture *capture)
{
    CUstreamCaptureStatus status;
    return driver_is_bound &&
           driver.capture_info(stream, &status, &capture->id, &capture->graph, NULL, NULL) ==
               CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}
