"""Runs torch.profiler before or in the middle of NCCL work, and reports the GPU events it saw."""

import collections
import sys

import common
import torch
import torch.distributed as dist

torch.cuda.set_device(0)
x = torch.ones(1024, device="cuda")
seen = []


def profile(work):
    with torch.profiler.profile(acc_events=True) as profiler:
        work()
        torch.cuda.synchronize()
    names = [event.name for event in profiler.events() if event.device_type.name == "CUDA"]
    assert names
    seen.append(sorted(collections.Counter(names).items()))


def step():
    x.mul_(0.5)
    dist.all_reduce(x)


def steps():
    for _ in range(20):
        step()
        graph.replay()


if sys.argv[1] == "before":
    profile(lambda: x.add_(1))
dist.init_process_group("nccl")
step()
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step()
rounds = 0
for profiled in (False, True, False, True, False):
    torch.cuda.synchronize()
    profile(steps) if profiled else steps()
    rounds += 1
values = x.tolist()
graph.reset()
dist.destroy_process_group()
common.finish((values, seen), replayed=20 * rounds - 1)
