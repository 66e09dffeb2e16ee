"""Runs the simulator, and reads its truth."""

import array
import itertools
import json
import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", SOURCE / "build")).resolve()
# The fixtures that ran under MPS, where each rank's kernels ran as soon as they could.
NOISY_FIXTURES = ("ddp-healthy", "ddp-slow-gpu", "ddp-slow-host", "mixed")
CUPTI = 4
KINDS = (
    *("healthy", "slow-gpu", "throttling", "several-gpus", "slow-loader", "shared-core"),
    *("busy-neighbour", "gpu-and-host", "slow-link", "slow-adapter", "rotating-pause"),
    *("data-imbalance", "heavy-stage", "uniform-slowdown", "slow-transport", "ring-link"),
)


def kernel_gaps(trace):
    """For each rank, the nanoseconds between its NCCL kernels, where it computed between them."""
    dump = subprocess.run([BUILD / "laggard", "dump", trace], capture_output=True, check=True)
    kernels = defaultdict(list)
    for event in map(json.loads, dump.stdout.splitlines()):
        if event["type"] == "kernel" and event["clock"] == CUPTI:
            kernels[event["process"]].append((event["start"], event["end"]))
    for process in sorted(kernels):
        # The first few include set-up, and the step at which a fault began.
        pairs = itertools.pairwise(sorted(kernels[process])[16:])
        yield [start - end for (_, end), (start, _) in pairs if start - end > 1e6]


def measured_noise():
    """Each gap over its rank's median, scaled to a mean of 0 and a standard deviation of 1."""
    ratios = []
    for name in NOISY_FIXTURES:
        for gaps in kernel_gaps(SOURCE / "tests/fixtures/v1" / name):
            usual = statistics.median(gaps)
            ratios += [gap / usual for gap in gaps]
    mean, deviation = statistics.fmean(ratios), statistics.pstdev(ratios)
    return [(ratio - mean) / deviation for ratio in ratios]


class Simulator:
    def __init__(self, folder):
        self.noise = Path(folder) / "noise"
        self.noise.write_bytes(array.array("d", measured_noise()))

    def run(self, seed, folder, **choices):
        """Writes a trace and returns its truth. The choices are kind, slowdown and most_ranks."""
        options = [f"--{k.replace('_', '-')}={v}" for k, v in choices.items() if v is not None]
        command = [BUILD / "tests/slowdowns/simulate-job", *options, self.noise, str(seed), folder]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300)
        return json.loads(done.stdout)


def culprits_by_cause(findings):
    merged = defaultdict(set)
    for finding in findings:
        merged[finding["cause"]] |= set(finding["culprits"])
    return {cause: sorted(ranks) for cause, ranks in merged.items()}


def ordinary_steps(truth):
    """Step times, but for warm-up and those that a checkpoint or a hiccup held up."""
    plan = truth["plan"]
    return [
        seconds
        for step, seconds in enumerate(truth["steps"])
        if step >= plan["warm_up"]
        and step != plan["hiccup_step"]
        and not (plan["save_every"] and step % plan["save_every"] == 0)
    ]
