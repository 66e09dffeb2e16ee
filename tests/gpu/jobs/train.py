"""A small DDP or FSDP training loop, in which rank 2 can misbehave. Rank 0 times the steps."""

import argparse
import datetime
import itertools
import os
import signal
import time

import common
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--fault", choices=["slow-host", "slow-loader", "slow-gpu", "stop", "kill"])
parser.add_argument("--fault-step", type=int, default=10)
parser.add_argument("--delay-ms", type=float, default=10, help="what a slow rank adds to a step")
parser.add_argument("--compute-ms", type=float, default=10)
parser.add_argument("--per-layer", action="store_true", help="compute and shard layer by layer")
parser.add_argument("--fsdp", action="store_true")
parser.add_argument("--steps", type=int, default=80)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--timeout", type=int, default=60)
options = parser.parse_args()

CYCLES_PER_MS = 2_000_000
LAYERS, BATCH = 4, 32


def fault_at(step):
    return options.fault if common.RANK == 2 and step >= options.fault_step else None


def compute(share):
    """Stands for a larger model's work, without taking the shared GPU from the other ranks."""
    milliseconds = options.compute_ms + (options.delay_ms if fault == "slow-gpu" else 0)
    torch.cuda._sleep(int(share * milliseconds * CYCLES_PER_MS))


class Layer(torch.nn.Linear):
    def forward(self, batch):
        output = super().forward(batch)
        if options.per_layer:
            compute(1 / 3 / LAYERS)
            output.register_hook(lambda _: compute(2 / 3 / LAYERS))
        return output.relu()


class Rows(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        if index % BATCH == 0 and fault_at(index // BATCH) == "slow-loader":
            time.sleep(options.delay_ms / 1000)
        return super().__getitem__(index)


torch.cuda.set_device(0)
dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=options.timeout))
torch.manual_seed(0)
wrap = FullyShardedDataParallel if options.fsdp else DistributedDataParallel
layers = [Layer(256, 256).cuda() for _ in range(LAYERS)]
if options.fsdp and options.per_layer:
    layers = map(wrap, layers)
model = wrap(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(common.RANK)
data = Rows(torch.randn(options.steps * BATCH, 256))
loader = torch.utils.data.DataLoader(data, batch_size=BATCH, num_workers=options.workers)

losses, times = [], [time.perf_counter()]
for step, (batch,) in enumerate(loader):
    fault = fault_at(step)
    if fault == "slow-host":
        time.sleep(options.delay_ms / 1000)
    elif fault == "stop":
        time.sleep(600)
    elif fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    batch = batch.cuda()
    if not options.per_layer:
        compute(1)
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    times.append(time.perf_counter())

dist.destroy_process_group()
if common.RANK == 0:
    seconds = " ".join(f"{after - before:.6f}" for before, after in itertools.pairwise(times))
    os.write(1, f"seconds {seconds}\n".encode())
common.finish(losses)
