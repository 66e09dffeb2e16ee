"""Traces recorded on a GPU keep their verdicts."""

import random

import pytest
from harness import FIXTURES, findings, operations
from synthetic import shift_clocks, write_events

pytestmark = pytest.mark.sanitized

# Name: verdict, findings, and each rank's operations.
EXPECTED = {
    "ddp-healthy": ("healthy", [], [85] * 4),
    "ddp-slow-host": ("slow", [("late-host", [2])], [85] * 4),
    "ddp-slow-gpu": ("slow", [("slow-gpu", [2])], [85] * 4),
    "ddp-stopped": ("failed", [("never-issued", [2])], [16, 16, 15, 16]),
    "ddp-killed": ("failed", [("killed", [2])], [16, 16, 15, 16]),
    "graph-hang": ("failed", [("never-started", [2])], [25] * 4),
    "wrong-count": ("failed", [("count-mismatch", [2])], [11] * 4),
    "mixed": ("healthy", [], [440] * 4),
    "taking-turns": ("healthy", [], [25] * 2),
}


def summary(report):
    return report["verdict"], findings(report), list(operations(report).values())


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(lab, name):
    assert summary(lab.report(FIXTURES / "v1" / name)) == EXPECTED[name]


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict_with_clocks_shifted(lab, name):
    def skew(process):
        noise = random.Random(process)
        return noise.uniform(-30, 30), noise.uniform(-5e-5, 5e-5)

    events = shift_clocks(lab.events(path=FIXTURES / "v1" / name), skew)
    assert summary(lab.report(write_events(events, lab.traces))) == EXPECTED[name]


def test_json_has_the_contracts_keys(lab):
    report = lab.report(FIXTURES / "v1/ddp-slow-gpu")
    assert report["schema"] == 1 and {"verdict", "notes", "slowdown"} <= set(report)
    keys = {"kind", "cause", "culprits", "confidence", "summary", "evidence", "action"}
    assert keys <= set(report["findings"][0]) and report["findings"][0]["kind"] == "straggler"
    assert {"rank", "host", "operations", "dropped"} <= set(report["ranks"][0])
