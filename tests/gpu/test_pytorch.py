"""Unmodified PyTorch jobs under `laggard run -- torchrun`."""

import re

import pytest
from harness import findings, noted, results
from launch import torchrun, trace_beside_untraced

UNTRACED = {}


def every_kernel_has_cupti_times(report):
    return all(
        r["kernels"]["timed_by_cupti"] == r["kernels"]["launched"] > 0 for r in report["ranks"]
    )


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(None, []), ("slow-host", [("late-host", [2])]), ("slow-gpu", [("slow-gpu", [2])])],
)
def test_ddp(lab, share_gpu, fault, expected):
    share_gpu()
    if not UNTRACED:
        UNTRACED.update(results(lab.run(*torchrun(4, "train.py")).stdout))
    done = lab.trace(*torchrun(4, "train.py", *(["--fault", fault] if fault else [])))
    assert done.returncode == 0, done.stderr
    report = lab.report()
    assert findings(report) == expected, report
    assert report["verdict"] == ("slow" if fault else "healthy")
    assert results(done.stdout) == UNTRACED != {}
    assert {r["rank"]: r["operations"] for r in report["ranks"]} == {
        rank: count for rank, (count, _) in UNTRACED.items()
    }
    assert every_kernel_has_cupti_times(report), report


@pytest.mark.parametrize(("fault", "cause"), [("stop", "never-issued"), ("kill", "killed")])
def test_ddp_failure(lab, fault, cause):
    # PyTorch's watchdog otherwise lingers for a minute after the time-out.
    env = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 250}
    done = lab.trace(*torchrun(4, "train.py", "--fault", fault, "--timeout", 12), env=env)
    assert done.returncode != 0
    report = lab.report()
    assert findings(report) == [(cause, [2])], report


def test_ranks_that_take_turns_on_the_gpu_are_healthy(lab):
    assert lab.trace(*torchrun(4, "train.py", "--steps", 50)).returncode == 0
    report = lab.report()
    assert (report["verdict"], findings(report)) == ("healthy", []), report


def test_fsdp_with_data_loader_workers(lab, share_gpu):
    share_gpu()
    _, _, report = trace_beside_untraced(lab, torchrun(4, "train.py", "--fsdp", "--workers", 2))
    assert every_kernel_has_cupti_times(report), report


def test_graph_replay_decode_loop(lab, share_gpu):
    share_gpu()
    _, _, report = trace_beside_untraced(lab, torchrun(2, "decode.py"))
    assert [rank["kernels"]["timed_by_marks"] for rank in report["ranks"]] == [6 * 200] * 2


@pytest.mark.parametrize("when", ["before", "during"])
def test_profiler_sees_the_same_and_timing_goes_on(lab, when):
    # The job's checksum covers the name and count of every GPU event that the profiler saw.
    untraced, traced, report = trace_beside_untraced(lab, torchrun(2, "profiled.py", when))
    warning = re.compile("warn|cupti|error", re.IGNORECASE)
    assert len(warning.findall(traced.stderr)) == len(warning.findall(untraced.stderr)), (
        traced.stderr
    )
    assert noted(report, "CUPTI went to another tool")
    for rank in report["ranks"]:
        kernels = rank["kernels"]
        assert kernels["timed_by_cupti"] + kernels["timed_by_marks"] == kernels["launched"]
        assert (kernels["timed_by_cupti"] > 0) == (when == "during")
