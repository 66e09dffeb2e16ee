"""A small DDP or FSDP training loop, in which rank 2 can misbehave from step 10."""

import argparse
import datetime
import os
import signal
import time

import common
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--fault", choices=["slow-host", "slow-gpu", "stop", "kill"])
parser.add_argument("--fsdp", action="store_true")
parser.add_argument("--steps", type=int, default=80)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--timeout", type=int, default=60)
options = parser.parse_args()

torch.cuda.set_device(0)
dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=options.timeout))
torch.manual_seed(0)
layers = [part for _ in range(4) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
wrap = FullyShardedDataParallel if options.fsdp else DistributedDataParallel
model = wrap(torch.nn.Sequential(*layers).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(common.RANK)
data = torch.randn(options.steps * 32, 256)
loader = torch.utils.data.DataLoader(data, batch_size=32, num_workers=options.workers)

CYCLES_PER_MS = 2_000_000
losses = []
for step, batch in enumerate(loader):
    fault = options.fault if common.RANK == 2 and step >= 10 else None
    if fault == "slow-host":
        time.sleep(0.010)
    elif fault == "stop":
        time.sleep(600)
    elif fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    batch = batch.cuda()
    # Stands for a larger model's compute, without taking the shared GPU from the other ranks.
    torch.cuda._sleep((20 if fault == "slow-gpu" else 10) * CYCLES_PER_MS)
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

dist.destroy_process_group()
common.finish(losses)
