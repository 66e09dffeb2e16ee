"""What the GPU test jobs share. None of them knows about Laggard."""

import hashlib
import os
import time
from pathlib import Path

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
# NCCL accepts several ranks on one GPU if it takes them for different hosts.
os.environ["NCCL_HOSTID"] = f"host-{RANK}"
# NCCL's own log of its calls is the count that the trace is checked against.
os.environ["NCCL_DEBUG"] = "INFO"
os.environ["NCCL_DEBUG_SUBSYS"] = "COLL"
os.environ["NCCL_DEBUG_FILE"] = f"nccl-{RANK}.log"


def share_id(make, name=""):
    path = Path(f"unique-id-{os.getppid()}{name}.id")
    if RANK == 0:
        path.with_suffix(".new").write_bytes(make())
        path.with_suffix(".new").rename(path)
    while not path.exists():
        time.sleep(0.01)
    return path.read_bytes()


def finish(values, replayed=0):
    """`replayed` is what replays ran beyond the captures, which NCCL logs once."""
    logs = Path().glob(f"nccl-{RANK}.*log")
    log = [line for path in logs for line in path.read_text().splitlines()]
    logged = sum("opCount" in line and "sendbuff" in line for line in log)
    checksum = hashlib.sha256(repr(values).encode()).hexdigest()[:16]
    os.write(1, f"rank {RANK} operations {logged + replayed} checksum {checksum}\n".encode())
