"""Runs 30 million kernels with a stall halfway, and prints host and GPU memory along the way."""

import json
import os
import time
from pathlib import Path

import common
import torch
import torch.distributed as dist

KERNELS, ROUNDS, REPLAYS = 1000, 300, 100


def memory():
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {"host": pages * os.sysconf("SC_PAGE_SIZE") / 2**20, "gpu": (total - free) / 2**20}


torch.cuda.set_device(0)
dist.init_process_group("nccl")
x = torch.zeros(64, device="cuda")
dist.all_reduce(x)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(KERNELS if common.RANK == 0 else 1):
        x.neg_()
    dist.all_reduce(x)

samples = []
rounds = int(os.environ.get("ROUNDS", ROUNDS))
for index in range(rounds):
    if index == rounds // 2 and rounds == ROUNDS and common.RANK == 1:
        time.sleep(4)
    for _ in range(REPLAYS):
        graph.replay()
    dist.all_reduce(x)
    samples.append(memory())
if common.RANK == 0:
    Path("memory.json").write_text(json.dumps(samples))
del graph
dist.destroy_process_group()
