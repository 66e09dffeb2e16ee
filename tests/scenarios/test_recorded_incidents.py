"""Incidents recorded on a GPU keep their verdicts, whatever their hosts' clocks say."""

import json
import random

import pytest
from harness import FIXTURES, findings
from synthetic import shift_clocks, write_events

pytestmark = pytest.mark.sanitized

# Name: the only finding's cause and culprits, and words that it must hold.
EXPECTED = {
    "torch-wrong-graph": ("graph-mismatch", [2], "262144"),
    "torch-blocking-free": ("blocking-call", [2], "cuMemFreeHost"),
    "torch-split-unjoined": ("never-joined", [2], "ncclCommSplit"),
    "torch-graph-outlives": ("destroy-waits-for-graph", [], "incidents.py:112"),
    "torch-network-error": ("nccl-error", [2], "closed by remote peer"),
    "torch-gpu-error": ("gpu-error", [2], "710"),
    "torch-suspended": ("stopped", [2], "SIGCONT"),
    "torch-no-memory": ("init-failed", [2], "out of memory"),
    "job-gpu-error": ("gpu-error", [2], "719"),
    "job-receive-first-at-once": ("circular-wait", [], "group"),
    "job-no-memory": ("init-failed", [2], "out of memory"),
    "job-dead-path": ("never-finished", [], "all-reduce 1"),
    "job-small-shm": ("shm-full", [], "No space left on device"),
    "dumps-crossed-order": ("circular-wait", [2], "all-reduce 5"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(lab, name):
    cause, culprits, words = EXPECTED[name]
    report = lab.report(FIXTURES / "incidents" / name)
    assert (report["verdict"], findings(report)) == ("failed", [(cause, culprits)])
    assert words in json.dumps(report["findings"])


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("torch")])
def test_culprits_with_clocks_shifted(lab, name):
    events = lab.events(path=FIXTURES / "incidents" / name)
    shift_clocks(events, lambda process: (random.Random(process).uniform(-30, 30), 0))
    report = lab.report(write_events(events, lab.traces))
    assert [culprits for _, culprits in findings(report)] == [EXPECTED[name][1]]
