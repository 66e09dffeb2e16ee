// A library that is linked to one copy of NCCL, as PyTorch's is.
#include <dlfcn.h>

#include "tests/programs/solo.h"

int plugin_work(void);
void *plugin_default_lookup(const char *name);
void *plugin_next_lookup(const char *name);

int plugin_work(void)
{
    static struct solo solo;
    if (!solo.comm)
        solo_start(&solo);
    solo_launch(&solo, 1);
    CHECK(!ncclBcast(solo.data, 1, ncclFloat, 0, solo.comm, solo.stream));
    void *buffer;
    ncclWindow_t window;
    CHECK(!ncclMemAlloc(&buffer, 4096));
    CHECK(!ncclCommWindowRegister(solo.comm, buffer, 4096, &window, 0));
    CHECK(!ncclCommWindowDeregister(solo.comm, window) && !ncclMemFree(buffer));
    return cuStreamSynchronize(solo.stream);
}

// Neither is a tail call, so the look-up counts from this library.
void *plugin_default_lookup(const char *name)
{
    void *volatile found = dlsym(RTLD_DEFAULT, name);
    return found;
}

void *plugin_next_lookup(const char *name)
{
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}
