"""Stages each incident as a PyTorch job on one GPU, and keeps what the three tools need."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from harness import LAGGARD, wait_until
from scenarios.confinement import own_lab, own_mps, with_own_shm

JOB = Path(__file__).parent / "jobs/incidents.py"
AT_ONCE, FIRST_PORT = 5, 29600
# Name: the ranks at fault.
INCIDENTS = {
    "healthy": [],
    "extra-step": [0],
    "skipped-step": [2],
    "wrong-graph": [2],
    "crossed-order": [2],
    "receive-first": [],
    "blocking-free": [2],
    "no-memory": [2],
    "split-unjoined": [2],
    "graph-outlives": [],
    "small-shm": [],
    "dead-path": [],
    "network-error": [2],
    "near-count": [2],
    "gpu-error": [2],
    "stuck-kernel": [2],
    "killed": [2],
    "suspended": [2],
    "segfault": [2],
    "held-gil": [2],
}
# After these the ranks fail at once, so they must linger for ncclras to have anybody to ask.
SUDDEN = ("network-error", "gpu-error", "killed", "segfault")


def ask_ras(lab, job, port, delay):
    wait_until(lambda: (lab.folder / "struck").exists() or job.poll() is not None, 110)
    time.sleep(delay)
    query = ["timeout", 9, "ncclras", "-v", "-t", 3, "-h", "127.0.0.1", "-p", port]
    answer = lab.run(*query)
    (lab.folder / "ncclras.txt").write_text(answer.stdout + answer.stderr)


def stage(lab, name, port):
    lab.env |= {
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 2500 if name in SUDDEN else 250,
        "TORCH_NCCL_COORD_CHECK_MILSEC": 100,
        "TORCH_NCCL_DUMP_ON_TIMEOUT": 1,
        "TORCH_NCCL_ENABLE_TIMING": 1,  # lets Flight Recorder tell started from scheduled
        "TORCH_FR_BUFFER_SIZE": 2000,
        "NCCL_DEBUG": "WARN",
        "OMP_NUM_THREADS": 1,
    }
    command = [LAGGARD, "run", "-o", lab.traces, "--", sys.executable, JOB, name, port]
    if name == "small-shm":
        command = with_own_shm("1m", *command)
    with open(lab.folder / "job.log", "w") as log:
        job = lab.start(*command, stdout=log, stderr=log)
        ask_ras(lab, job, port + 2, 2 if name in SUDDEN or name == "near-count" else 5)
        lab.finish(job, timeout=40)


def stage_in_own_lab(folder, name):
    (folder / name).mkdir(parents=True)
    started = time.monotonic()
    with own_lab(folder / name) as lab, own_mps(lab) if name == "no-memory" else nullcontext():
        stage(lab, name, FIRST_PORT + 10 * list(INCIDENTS).index(name))
    for pipe in lab.folder.glob("*.pipe"):
        pipe.unlink()
    print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)


def stage_all(folder, names):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        staged = [pool.submit(stage_in_own_lab, folder, name) for name in names]
    for outcome in staged:
        outcome.result()
