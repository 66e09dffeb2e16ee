"""How long `laggard report` takes on synthetic dumps of 256 ranks with 2,000 entries each.

pytest -s tests/bench/recorder_speed.py
"""

import resource
import time

import pytest
from harness import findings
from recorder import ENCODINGS, Recorder

RANKS, ENTRIES, ABSENT = 256, 2000, 77


@pytest.mark.parametrize("name", ["trace_{}", "{}.json"])
def test_speed(lab, name):
    lab.traces.mkdir()
    for rank in range(RANKS):
        recorder, node = Recorder(rank, timing=False), str(1 + rank // 8)
        recorder.groups = {"0": list(range(RANKS)), node: list(range(rank & ~7, (rank | 7) + 1))}
        for step in range(ENTRIES - 1):
            recorder.issue(node if step % 4 else "0", "all_reduce", line=step % 40)
        if rank != ABSENT:
            recorder.issue("0", "all_reduce", state="started")
        (lab.traces / name.format(rank)).write_bytes(ENCODINGS[name](recorder.dump()))
    began = time.monotonic()
    assert findings(lab.report()) == [("never-issued", [ABSENT])]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    print(f"\n{lab.traces}: {time.monotonic() - began:.2f} s, {peak} MiB at most")
