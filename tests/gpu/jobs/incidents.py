"""Four PyTorch ranks in which the named incident happens, with their own launcher.

The launcher is kind to every tool: it kills nobody before the time-out, keeps the store alive, and
asks each rank that is left for a Flight Recorder dump. It touches `struck` when the fault has come.
"""

import contextlib
import ctypes
import multiprocessing
import os
import resource
import signal
import socket
import stat
import struct
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch._inductor.codecache  # a dump would import it, and miss its time limit
import torch.distributed as dist

NAME, PORT = sys.argv[1], int(sys.argv[2])
RANKS, STEPS, CULPRIT = 4, 8, 0 if NAME == "extra-step" else 2
FAULT_STEP = {"dead-path": 0, "extra-step": STEPS - 1, "graph-outlives": STEPS - 1}.get(NAME, 4)
TIME_OUT = 12
CYCLES_PER_SECOND = 2 * 10**9
SO_ATTACH_FILTER, BPF_RET = 26, 6
STRUCK = Path("struck")


def open_sockets():
    """{inode: descriptor}"""
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
                found[status.st_ino] = descriptor
    return found


def fill_memory():
    """Up to the limit that MPS gives this process, and never the whole shared GPU."""
    taken = []
    for size in (256 << 20, 20 << 20, 1 << 20):
        with contextlib.suppress(torch.OutOfMemoryError):
            while sum(map(len, taken)) < 4 << 30:
                taken.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    return taken


def parse_in_native_code():
    ctypes.PyDLL(None).sleep(600)  # PyDLL keeps the GIL


class Rank:
    """Each incident is a method that runs one step. `slips` is true once, on the culprit."""

    def __init__(self, rank):
        self.rank, self.step = rank, 0
        self.data = torch.zeros(409_600, device="cuda")
        self.metric = torch.zeros(1, device="cuda")
        self.second = dist.new_group() if NAME in ("crossed-order", "blocking-free") else None
        # NCCL connects at the first operation, so the sockets that open later carry the data.
        self.control_sockets = open_sockets()
        self.graphs = []

    def data_sockets(self):
        for inode, descriptor in open_sockets().items():
            with socket.socket(fileno=os.dup(descriptor)) as each:
                listens = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                is_new = inode not in self.control_sockets
                if is_new and each.family != socket.AF_UNIX and not listens:
                    yield each

    def healthy(self, _=False):
        torch.cuda._sleep(CYCLES_PER_SECOND // 500)
        dist.all_reduce(self.data)

    no_memory = small_shm = healthy

    def extra_step(self, slips):
        for _ in range(1 + slips):
            self.healthy()
        if self.step == STEPS - 1:
            dist.all_reduce(self.metric)

    def skipped_step(self, slips):
        whole = self.data[: 2048 if self.step == STEPS - 1 else 16384]
        if not slips:
            dist.all_reduce(whole)
            dist.all_gather_into_tensor(whole, whole.chunk(RANKS)[self.rank])
            dist.reduce_scatter_tensor(whole.chunk(RANKS)[self.rank], whole)

    def wrong_graph(self, slips):
        for tokens in () if self.graphs else (8, 64):
            dist.all_reduce(self.data[: tokens * 4096])
            torch.cuda.synchronize()
            self.graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(self.graphs[-1], capture_error_mode="thread_local"):
                dist.all_reduce(self.data[: tokens * 4096])
        self.graphs[(self.step % 3 == 0) ^ slips].replay()

    def graph_outlives(self, _):
        self.wrong_graph(False)
        if self.step == FAULT_STEP:
            torch.cuda.synchronize()
            dump(self.rank)
            dist.destroy_process_group()

    def crossed_order(self, slips):
        for group in (self.second, None) if slips else (None, self.second):
            dist.all_reduce(self.data, group=group)

    def receive_first(self, _):
        inbox, outbox = self.data.chunk(2)
        before, after = (self.rank - 1) % RANKS, (self.rank + 1) % RANKS
        if self.step == FAULT_STEP:
            dist.recv(inbox, before)
            dist.send(outbox, after)
            return
        pair = [dist.P2POp(dist.irecv, inbox, before), dist.P2POp(dist.isend, outbox, after)]
        for work in dist.batch_isend_irecv(pair):
            work.wait()

    def blocking_free(self, slips):
        def reduce_metric():
            dist.all_reduce(self.metric, group=self.second, async_op=True)

        if slips:
            driver, pinned = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
            assert driver.cuMemAllocHost_v2(ctypes.byref(pinned), ctypes.c_size_t(1 << 20)) == 0
            thread = threading.Thread(target=reduce_metric)
            thread.start()
            thread.join()
            driver.cuMemFreeHost(pinned)
        self.healthy()
        torch.cuda.synchronize()
        reduce_metric()

    def split_unjoined(self, slips):
        if self.step == FAULT_STEP and not slips:
            dist.new_group()
        self.healthy()

    def dead_path(self, _):
        # The kernel waits behind this until its new sockets drop every packet.
        torch.cuda._sleep(2 * CYCLES_PER_SECOND)
        dist.all_reduce(self.data)
        drop = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RET, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(drop))
        for connection in self.data_sockets():
            connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def network_error(self, slips):
        for connection in self.data_sockets() if slips else ():
            connection.shutdown(socket.SHUT_RD)
        self.healthy()

    def near_count(self, slips):
        dist.all_reduce(self.data[: 409_600 - 2 * slips])

    def gpu_error(self, slips):
        index = torch.tensor([5 * slips], device="cuda")
        torch.cuda._sleep(CYCLES_PER_SECOND // 5 * slips)
        self.metric[index]
        self.healthy()

    def stuck_kernel(self, slips):
        torch.cuda._sleep(600 * CYCLES_PER_SECOND * slips)
        self.healthy()

    def held_gil(self, slips):
        if slips:
            threading.Thread(target=parse_in_native_code).start()
            time.sleep(1)
        self.healthy()

    def segfault(self, slips):
        if slips:
            ctypes.string_at(0)
        self.healthy()

    def killed(self, slips, how=signal.SIGKILL):
        if slips:
            os.kill(os.getpid(), how)
        self.healthy()

    def suspended(self, slips):
        self.killed(slips, signal.SIGSTOP)


def dump(rank):
    """Where nothing times out, PyTorch writes no dump by itself."""
    Path(f"dumps/rank_{rank}").write_bytes(torch._C._distributed_c10d._dump_nccl_trace())


def train(number):
    torch.cuda.set_device(0)
    torch.cuda._sleep(1)
    ballast = fill_memory() if (NAME, number) == ("no-memory", CULPRIT) else []
    store = dist.TCPStore("127.0.0.1", PORT, timeout=timedelta(seconds=100))
    device = torch.device("cuda", 0)
    dist.init_process_group("nccl", store=store, rank=number, world_size=RANKS, device_id=device)
    rank = Rank(number)
    for rank.step in range(STEPS):  # noqa: B020
        if rank.step == FAULT_STEP:
            for group in (None, rank.second):
                dist.distributed_c10d._set_pg_timeout(timedelta(seconds=TIME_OUT), group)
            STRUCK.touch()
        getattr(rank, NAME.replace("-", "_"))(rank.step == FAULT_STEP and number == CULPRIT)
        torch.cuda.synchronize()
    dump(number)
    time.sleep(6)  # for whoever asks NCCL how the job is
    rank.graphs.clear()
    ballast.clear()
    dist.destroy_process_group()


def run_rank(number):
    os.environ |= {"RANK": str(number), "NCCL_HOSTID": f"host-{number}"}
    os.environ["NCCL_RAS_ADDR"] = f"127.0.0.1:{PORT + 1 + number}"
    if (NAME, number) == ("no-memory", CULPRIT):
        os.environ["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = "0=2G"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        train(number)
    except RuntimeError:
        STRUCK.touch()
        dump(number)
        raise


def ask_for_dump(rank):
    if not Path(f"dumps/rank_{rank}").exists():
        with contextlib.suppress(OSError):
            os.write(os.open(f"dump-{rank}.pipe", os.O_WRONLY | os.O_NONBLOCK), b"1\n")


def wait_while_any_lives(ranks, seconds, done=lambda: False):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not done() and any(rank.is_alive() for rank in ranks):
        time.sleep(0.05)


Path("dumps").mkdir()
os.environ["TORCH_FR_DUMP_TEMP_FILE"] = "dumps/rank_"
os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] = "dump-"
ranks = [
    multiprocessing.get_context("fork").Process(target=run_rank, args=[n]) for n in range(RANKS)
]
for process in ranks:
    process.start()
server = dist.TCPStore("127.0.0.1", PORT, is_master=True, wait_for_workers=False)
wait_while_any_lives(ranks, 80, STRUCK.exists)
wait_while_any_lives(ranks, TIME_OUT + 4)
for number in range(RANKS):
    ask_for_dump(number)
wait_while_any_lives(ranks, 2)
for process in ranks:
    process.kill()
for process in ranks:
    process.join()
print("exit codes:", [process.exitcode for process in ranks])
