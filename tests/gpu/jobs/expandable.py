"""Graphs that come and go, with no bug. Over P2P, with PyTorch's expandable segments and NCCL's
graph registration, one of them gives wrong results."""

import os

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank % torch.cuda.device_count())
dist.init_process_group("nccl")
ranks = dist.get_world_size()


def values(source, count):
    return torch.arange(count, device="cuda", dtype=torch.int32) * ranks + source


def wrong_elements(count):
    x, out = values(rank, count), torch.zeros(count, device="cuda", dtype=torch.int32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sent = x + 1
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent)
        out.copy_(received)
    graph.replay()
    torch.cuda.synchronize()
    expected = torch.cat([values(source, count).chunk(ranks)[rank] + 1 for source in range(ranks)])
    return int((out != expected).sum())


warm = torch.zeros(ranks << 20, device="cuda")
dist.all_to_all_single(torch.empty_like(warm), warm)
torch.cuda.synchronize()
for number, mebibytes in enumerate([8, 8, 32, 8, 32], 1):
    wrong = wrong_elements(mebibytes << 18)
    torch.cuda.empty_cache()
    os.write(1, f"rank {rank} graph{number}: {wrong} wrong\n".encode())
dist.destroy_process_group()
