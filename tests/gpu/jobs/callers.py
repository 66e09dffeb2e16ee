"""All-reduces through each of the ways in which Python reaches NCCL without PyTorch."""

import ctypes
import os
import sys

import common

STEPS = 25


def with_cupy_buffers(all_reduce):
    import cupy

    values = []
    for step in range(STEPS):
        buffer = cupy.full(256, common.RANK + step, dtype="float32")
        all_reduce(buffer)
        values.append(float(buffer.sum()))
        assert values[-1] == 256 * sum(rank + step for rank in range(common.SIZE))
    return values


def by_ctypes(library="libnccl.so.2"):
    class UniqueId(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_ubyte * 128)]

    def make_id():
        unique = UniqueId()
        assert nccl.ncclGetUniqueId(ctypes.byref(unique)) == 0
        return bytes(unique)

    def all_reduce(buffer):
        at, count = ctypes.c_void_p(buffer.data.ptr), ctypes.c_size_t(buffer.size)
        assert nccl.ncclAllReduce(at, at, count, 7, 0, comm, None) == 0

    nccl = ctypes.CDLL(library)
    comm, unique = (
        ctypes.c_void_p(),
        UniqueId.from_buffer_copy(common.share_id(make_id, library.replace("/", "-"))),
    )
    assert nccl.ncclCommInitRank(ctypes.byref(comm), common.SIZE, unique, common.RANK) == 0
    values = with_cupy_buffers(all_reduce)
    nccl.ncclCommDestroy(comm)
    return values


def by_two_copies():
    values = by_ctypes()
    os.environ["NCCL_DEBUG_FILE"] = f"nccl-{common.RANK}.other.log"
    return values + by_ctypes(os.environ["TEST_OTHER_NCCL"])


def by_cupy():
    from cupy.cuda import nccl

    unique = common.share_id(lambda: bytes(nccl.get_unique_id()))
    comm = nccl.NcclCommunicator(common.SIZE, unique, common.RANK)
    return with_cupy_buffers(
        lambda b: comm.allReduce(
            b.data.ptr, b.data.ptr, b.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, 0
        )
    )


def by_nccl4py():
    import nccl.core as nccl

    unique = nccl.UniqueId.from_bytes(common.share_id(lambda: bytes(nccl.get_unique_id())))
    comm = nccl.Communicator.init(common.SIZE, common.RANK, unique)
    values = with_cupy_buffers(lambda buffer: comm.allreduce(buffer, buffer, nccl.SUM))
    comm.destroy()
    return values


def by_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    address = f"127.0.0.1:{int(os.environ['MASTER_PORT']) + 1}"
    jax.distributed.initialize(address, common.SIZE, common.RANK, local_device_ids=[0])
    total = jax.pmap(lambda x: jax.lax.psum(x, "ranks"), axis_name="ranks")
    inputs = (jax.numpy.full((1, 256), float(common.RANK + step)) for step in range(STEPS))
    return [jax.device_get(total(x).addressable_data(0)).sum().item() for x in inputs]


common.finish(globals()[f"by_{sys.argv[1]}"]())
