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

# Name: job, arguments, cause, rank, first step. The smallest cost the job a little over 10%.
FAULTS = {
    "gpu-13": ("2x2x2", "--slow-rank 5 --gpu-percent 13", "slow-gpu", 5, 0),
    "gpu-30": ("2x2x2", "--slow-rank 0 --gpu-percent 30", "slow-gpu", 0, 0),
    "gpu-100-later": ("2x2x2", "--slow-rank 7 --gpu-percent 100 --from-step 20", "slow-gpu", 7, 20),
    "host-7ms": ("2x2x2", "--slow-rank 1 --host-us 7000", "late-host", 1, 0),
    "host-30ms-later": ("2x2x2", "--slow-rank 6 --host-us 30000 --from-step 20", "late-host", 6, 20),
    "fsdp-gpu-5ms": ("fsdp", "--fault slow-gpu --delay-ms 5.5 --fault-step 0", "slow-gpu", 2, 0),
    "fsdp-gpu-20ms-later": ("fsdp", "--fault slow-gpu --delay-ms 20 --fault-step 25", "slow-gpu", 2, 25),
    "fsdp-loader-6ms": ("fsdp", "--fault slow-loader --delay-ms 6 --fault-step 0", "late-host", 2, 0),
}  # fmt: skip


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


@pytest.mark.parametrize("name", FAULTS)
def test_slowdown_is_located_and_priced(lab, share_gpu, name):
    job, arguments, cause, rank, onset = FAULTS[name]
    share_gpu()
    healthy = step_time(healthy_steps(lab, job))
    (steps,) = trace_steps(lab, *JOBS[job], *arguments.split())
    report, measured = lab.report(), step_time(steps) / healthy
    print(f"{name}: slowdown {measured:.3f}; said {report['slowdown']}, {findings(report)}")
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
