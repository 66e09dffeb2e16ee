"""Two lines issue identical all-reduces, until rank 1 goes to sleep between them."""

import time
from pathlib import Path

import common
import torch
import torch.distributed as dist


def load_batch():
    Path("asleep").touch()
    time.sleep(120)  # sleeps


def step(tensor, is_last):
    dist.all_reduce(tensor)  # first
    torch.cuda.synchronize()
    if is_last and common.RANK == 1:
        load_batch()
    dist.all_reduce(tensor)  # second
    torch.cuda.synchronize()


torch.cuda.set_device(0)
dist.init_process_group("nccl")
zeros = torch.zeros(256, device="cuda")
for number in range(20):
    step(zeros, number == 19)
