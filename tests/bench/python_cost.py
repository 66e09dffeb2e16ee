"""Times the wrapper under Python stacks of several depths. The argument is the idle NCCL."""

import ctypes
import statistics
import sys
import time

ROUNDS, CALLS = 101, 2000

nccl = ctypes.CDLL(sys.argv[1])
comm = ctypes.c_void_p()


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def nanos_per_call(all_reduce):
    start = time.thread_time_ns()
    for _ in range(CALLS):
        all_reduce(None, None, 1, 7, 0, comm, None)
    return (time.thread_time_ns() - start) / CALLS


def added_at(depth):
    if depth > 3:
        return added_at(depth - 1)
    time.sleep(0.002)
    return nanos_per_call(nccl.ncclAllReduce) - nanos_per_call(nccl.pncclAllReduce)


assert nccl.ncclCommInitRank(ctypes.byref(comm), 1, UniqueId(), 0) == 0
for depth in (3, 30, 90):
    added = []
    for _ in range(ROUNDS):
        added.append(added_at(depth))
    version = sys.version.split()[0]
    print(f"Under {depth} frames of Python {version}, it adds {statistics.median(added):.0f} ns.")
