"""A 2x2x2 job with one very slow rank. The margins are wide, since ranks share the machine."""

import pytest
from timed_jobs import PARALLEL, advised_split, step_time, trace_steps

JOB = [PARALLEL, "--compute-us=4000", "--split=3,3"]


def stragglers(report):
    """A busy machine can really slow the transfers too, which is another kind of finding."""
    return [(f["cause"], f["culprits"]) for f in report["findings"] if f["kind"] == "straggler"]


def test_slow_gpu_is_found_through_the_pipeline_and_given_less(lab, share_gpu):
    share_gpu()
    (steps,) = trace_steps(lab, *JOB, "--steps=30", "--slow-rank=5", "--gpu-percent=200")
    report = lab.report("--micro-batches", 6, lab.traces)
    assert stragglers(report) == [("slow-gpu", [5])]
    assert report["steps"]["seconds"] == pytest.approx(step_time(steps), rel=0.2)
    (slow, sound), gain = advised_split(report)
    assert slow < sound and slow + sound == 6 and gain > 1.1


def test_late_host_is_found_with_its_first_step(lab, share_gpu):
    share_gpu()
    trace_steps(lab, *JOB, "--steps=45", "--slow-rank=2", "--host-us=100000", "--from-step=20")
    report = lab.report()
    assert stragglers(report) == [("late-host", [2])]
    assert report["findings"][0]["since_step"] == pytest.approx(20, abs=3)
