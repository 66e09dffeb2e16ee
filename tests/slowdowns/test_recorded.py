"""Slow jobs recorded on a GPU get their verdicts, and the figures that they measured themselves."""

import random

import pytest
from harness import FIXTURES, findings
from synthetic import shift_clocks, write_events

pytestmark = pytest.mark.sanitized

HEALTHY_STEP = 0.01977
# Findings, the fault's first step, and the time since then over a healthy run's.
MEASURED = {
    "parallel-healthy": ([], None, 1.0),
    "parallel-late-host": ([("late-host", [2])], 16, 1.319),
    "fsdp-slow-gpu": ([("slow-gpu", [2])], 25, 1.432),
}


def skew(process):
    dice = random.Random(process)
    return dice.uniform(-30, 30), dice.uniform(-5e-5, 5e-5)


@pytest.mark.parametrize("clocks", ["as recorded", "shifted"])
@pytest.mark.parametrize("name", MEASURED)
def test_verdict_and_figures(lab, name, clocks):
    expected, onset, slowdown = MEASURED[name]
    trace = FIXTURES / "slowdowns" / name
    if clocks == "shifted":
        trace = write_events(shift_clocks(lab.events(path=trace), skew), lab.traces)
    report = lab.report(trace)
    assert (report["verdict"], findings(report)) == ("slow" if expected else "healthy", expected)
    assert report["slowdown"] == pytest.approx(slowdown, rel=0.05)
    if onset:
        assert report["findings"][0]["since_step"] == pytest.approx(onset, abs=2)
    else:
        assert report["steps"]["seconds"] == pytest.approx(HEALTHY_STEP, rel=0.01)


def test_early_hiccup_makes_no_cycle_that_would_hide_checkpoints(lab):
    report = lab.report(FIXTURES / "slowdowns/checkpoints")
    assert (report["verdict"], report["steps"]["count"]) == ("healthy", 240)
