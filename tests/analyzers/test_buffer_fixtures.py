"""The reproductions of NCCL's registration faults, as recorded on a GPU, keep their verdicts."""

import random

import pytest
from buffer_jobs import verdicts
from harness import FIXTURES, noted
from synthetic import write_events

pytestmark = pytest.mark.sanitized

FOLDER = FIXTURES / "buffers"
STALE = ("stale-registration", "nccl", [])
REMAPPED = ("remapped-under-graph", "undetermined", [0, 1])
MIXED = [("mixed-memory", "nccl", []), ("never-finished", None, [])]
EXPECTED = {
    "control-2.30.7": [],
    "control-2.32.3": [],
    "stale-2.30.7": [STALE],
    "stale-2.32.3": [STALE],
    "live-remap-2.30.7": [REMAPPED],
    "live-remap-2.32.3": [REMAPPED],
    "span-2.30.7": [("split-registration", "nccl", [])],
    "span-2.32.3": [],
    "mixed-2.30.7": MIXED,
    "mixed-2.32.3": MIXED,
    "reclaimed": [],
    "pytorch-default": [],
    "pytorch-registered": [STALE, ("corrupt-payload", "nccl", [])],
    "nan": [("nan-payload", "undetermined", [2])],
    "wrong-word": [("corrupt-payload", "undetermined", [2])],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(lab, name):
    report = lab.report(FOLDER / name)
    assert verdicts(report) == EXPECTED[name], report
    assert noted(report, "prevented") == (name == "pytorch-default")


@pytest.mark.parametrize("name", ["pytorch-registered", "span-2.30.7", "wrong-word"])
def test_wild_values_in_memory_and_payload_records_do_no_harm(lab, name):
    kinds = ("mapped", "unmapped", "lookup", "share", "captured_c", "check", "replay", "retire")
    events = lab.events(path=FOLDER / name)
    for seed in range(8):
        chance, damaged = random.Random(seed), [dict(event) for event in events]
        for event in chance.sample([e for e in damaged if e["type"].startswith(kinds)], 40):
            field = chance.choice(sorted(set(event) - {"type", "process", "time", "name"}))
            event[field] = chance.choice([0, 1, -1, 2**31, 2**63 - 1, -(2**63)])
        assert lab.report(write_events(damaged, lab.folder / str(seed)))["ranks"]
