"""Four Python ranks on ctypes. One's second thread holds the GIL for the seconds given."""

import ctypes
import multiprocessing
import os
import sys
import threading
import time
from ctypes import byref, c_size_t, c_void_p

RANKS, STEPS, CULPRIT, FAULT_STEP, FLOAT32 = 4, 14, 2, 10, 7
HOLD, PATIENCE = map(int, sys.argv[1:])


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def parse_in_native_code():
    ctypes.PyDLL(None).sleep(HOLD)  # PyDLL keeps the GIL


def train(rank):
    os.environ |= {"RANK": str(rank), "NCCL_HOSTID": f"host-{rank}"}
    cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
    context, stream, data, comm = (c_void_p() for _ in range(4))
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuStreamCreate(byref(stream), 0) == 0
    assert cuda.cuMemAlloc_v2(byref(data), c_size_t(1024)) == 0
    assert rank or nccl.ncclGetUniqueId(byref(unique)) == 0
    has_id.wait()
    assert nccl.ncclCommInitRank(byref(comm), RANKS, unique, rank) == 0
    for step in range(STEPS):
        if (rank, step) == (CULPRIT, FAULT_STEP):
            parser = threading.Thread(target=parse_in_native_code)
            parser.start()
            parser.join()
        if (rank, step) == (0, FAULT_STEP):
            struck.set()
        assert nccl.ncclAllReduce(data, data, c_size_t(256), FLOAT32, 0, comm, stream) == 0
        assert cuda.cuStreamSynchronize(stream) == 0
    assert nccl.ncclCommDestroy(comm) == 0


forking = multiprocessing.get_context("fork")
unique, has_id, struck = forking.RawValue(UniqueId), forking.Barrier(RANKS), forking.Event()
ranks = [forking.Process(target=train, args=[rank]) for rank in range(RANKS)]
for process in ranks:
    process.start()
struck.wait(100)
deadline = time.monotonic() + PATIENCE
for process in ranks:
    process.join(max(0, deadline - time.monotonic()))
for process in ranks:
    process.kill()
for process in ranks:
    process.join()
sys.exit(any(process.exitcode for process in ranks))
