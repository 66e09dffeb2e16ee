"""Reaches the stand-in NCCL in the way that the first argument names."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p

PROGRAMS = sys.argv[2]


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def start_driver():
    cuda, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0


def communicator(nccl):
    comm, unique = c_void_p(), UniqueId()
    assert nccl.ncclGetUniqueId(byref(unique)) == 0
    assert nccl.ncclCommInitRank(byref(comm), 1, unique, 0) == 0
    return comm


def all_reduce(nccl, comm):
    data = (ctypes.c_float * 1)()
    assert nccl.ncclGroupStart() == 0
    assert nccl.ncclAllReduce(data, data, c_size_t(0), 7, 0, comm, None) == 0
    assert nccl.ncclGroupEnd() == 0


def plugin(name):
    library = ctypes.CDLL(f"{PROGRAMS}/{name}.so", os.RTLD_LOCAL)
    library.plugin_default_lookup.restype = library.plugin_next_lookup.restype = c_void_p
    return library


def local():
    assert plugin("plugin").plugin_work() == 0


def two_linked_copies():
    plugins = [plugin("plugin"), plugin("other-plugin")]
    assert [library.plugin_work() for library in plugins * 2] == [0] * 4


def handle():
    start_driver()
    nccl = ctypes.CDLL("libnccl.so.2")
    all_reduce(nccl, communicator(nccl))


def two_handles():
    start_driver()
    copies = [ctypes.CDLL(name) for name in ("libnccl.so.2", "libnccl-other.so.2")]
    for nccl, comm in [(nccl, communicator(nccl)) for nccl in copies] * 2:
        all_reduce(nccl, comm)


def default_first():
    start_driver()
    everything = ctypes.CDLL("unused", handle=0)  # RTLD_DEFAULT
    assert not hasattr(everything, "ncclAllReduce")
    ctypes.CDLL("libnccl.so.2", os.RTLD_GLOBAL)
    all_reduce(everything, communicator(everything))


def lookups():
    """Prints which names are found, in each scope, as libraries arrive."""
    scopes = [ctypes.CDLL(None), ctypes.CDLL("unused", handle=0)]
    names = ["ncclAllReduce", "ncclGather", "ncclAllReduceConfig", "ncclGetVersion", "ncclNothing"]
    names += ["cuLaunchKernel", "cuLaunchKernel_ptsz", "cuptiSubscribe", "plugin_work", "malloc"]

    def show():
        for scope in scopes:
            print([name for name in names if hasattr(scope, name)])

    show()
    library = plugin("plugin")
    for lookup in (library.plugin_default_lookup, library.plugin_next_lookup):
        print([name for name in names if lookup(name.encode())])
    scopes += [library, ctypes.CDLL("libnccl.so.2")]
    show()
    ctypes.CDLL("libnccl.so.2", os.RTLD_GLOBAL)
    show()


def workers():
    import multiprocessing

    start_driver()
    nccl = ctypes.CDLL("libnccl.so.2")
    comm = communicator(nccl)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
        all_reduce(nccl, comm)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
