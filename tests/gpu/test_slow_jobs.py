"""Injected slowdowns are located and priced, and the advice pays what it promises.

Each test prints its figures, which `pytest -rP` shows.
"""

import statistics

import pytest
from harness import findings
from launch import torchrun
from timed_jobs import PARALLEL, WARM_UP, advised_split, step_time, trace_steps

FSDP = torchrun(4, "train.py", "--fsdp", "--per-layer", "--compute-ms", 40, "--steps", 60)
JOBS = {"2x2x2": [PARALLEL], "fsdp": FSDP}
HEALTHY = {}

# Job, cause, rank, first step, and how much. The smallest cost their jobs about 10%.
FAULTS = [
    ("2x2x2", "slow-gpu", 5, 0, "--gpu-percent=13"),
    ("2x2x2", "slow-gpu", 0, 0, "--gpu-percent=30"),
    ("2x2x2", "slow-gpu", 7, 20, "--gpu-percent=100"),
    ("2x2x2", "late-host", 1, 0, "--host-us=7000"),
    ("2x2x2", "late-host", 6, 20, "--host-us=30000"),
    ("fsdp", "slow-gpu", 2, 0, "--delay-ms=5.5"),
    ("fsdp", "slow-gpu", 2, 25, "--delay-ms=20"),
    ("fsdp", "late-host", 2, 0, "--delay-ms=6"),
]


def fault_options(job, cause, rank, onset):
    if job == "fsdp":
        return ["--fault", "slow-loader" if cause == "late-host" else cause, "--fault-step", onset]
    return ["--slow-rank", rank, "--from-step", onset]


def healthy_steps(lab, job):
    if job not in HEALTHY:
        (HEALTHY[job],) = trace_steps(lab, *JOBS[job], name="healthy")
    return HEALTHY[job]


@pytest.mark.parametrize("job", JOBS)
def test_healthy_twin(lab, share_gpu, job):
    share_gpu()
    HEALTHY.pop(job, None)
    measured = statistics.median(healthy_steps(lab, job)[WARM_UP:])
    report = lab.report()
    print(f"{job}: step {measured:.5f} s; said {report.get('steps')}, {findings(report)}")
    assert (report["verdict"], findings(report)) == ("healthy", [])
    assert report["steps"]["seconds"] == pytest.approx(measured, rel=0.01)


@pytest.mark.parametrize(("job", "cause", "rank", "onset", "amount"), FAULTS)
def test_located_and_priced(lab, share_gpu, job, cause, rank, onset, amount):
    share_gpu()
    healthy = healthy_steps(lab, job)
    (steps,) = trace_steps(lab, *JOBS[job], *fault_options(job, cause, rank, onset), amount)
    # The report says how much slower the job has been since the slowdown began.
    report, measured = lab.report(), step_time(steps, onset) / step_time(healthy, onset)
    print(f"{job} {amount}: slowdown {measured:.3f}; said {report['slowdown']}, {findings(report)}")
    assert findings(report) == [(cause, [rank])]
    assert report["slowdown"] == pytest.approx(measured, rel=0.05)
    if onset:
        assert report["findings"][0]["since_step"] == pytest.approx(onset, abs=2)


@pytest.mark.parametrize(("rank", "percent"), [(2, 50), (4, 120)])
def test_advised_split_gives_the_predicted_gain(lab, share_gpu, rank, percent):
    share_gpu()
    job = [PARALLEL, "--slow-rank", rank, "--gpu-percent", percent]
    splits = [(16 - n, n) if rank & 2 else (n, 16 - n) for n in range(3, 9)]
    sweep = trace_steps(
        lab, *job, "--steps=9", *(f"--split={a},{b}" for a, b in splits), name="sweep"
    )
    (steps,) = trace_steps(lab, *job, "--steps=40")
    gains = {s: step_time(steps) / step_time(times) for s, times in zip(splits, sweep, strict=True)}
    print(f"rank {rank}, {percent}%: gains", {split: round(g, 3) for split, g in gains.items()})
    report = lab.report("--micro-batches", 16, lab.traces)
    assert findings(report) == [("slow-gpu", [rank])]
    split, predicted = advised_split(report)
    print(f"advised {split}, for a gain of {predicted}")
    assert predicted == pytest.approx(gains[split], rel=0.1)
    assert gains[split] > 0.97 * max(gains.values())
