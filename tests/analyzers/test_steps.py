"""Steps, their changes of level, and the layout of a job."""

import pytest
from harness import findings, noted
from training import BULK, Training, data_parallel, step_time, two_pipelines


def uneven_buckets(job, _):
    job.compute(0.03)
    for count in (BULK // 4, BULK, BULK, BULK // 2):
        job.compute(0.005)
        job.reduce(count=count)


def like_buckets(job, _):
    job.compute(0.03)
    for _ in range(4):
        job.compute(0.005)
        job.reduce()


def accumulated_shards(job, _):
    for _ in range(3):
        for backward in (False, False, True, True):
            job.reduce(name="all-gather")
            job.compute(0.004)
            if backward:
                job.reduce()
    job.reduce(count=1, seconds=2e-5)
    job.compute(0.004)


def layers_alone(job, _):
    for seconds in [0.002] * 6 + [0.004] * 6:
        job.compute(seconds)
        job.reduce()


def with_logging_and_evaluation(job, step):
    uneven_buckets(job, step)
    if step % 5 == 4:
        job.reduce(count=2, seconds=2e-5)
    for _ in range(3 * (step % 12 == 11)):
        job.compute(0.02)
        job.reduce(name="all-gather")


@pytest.mark.parametrize(
    "program",
    [uneven_buckets, like_buckets, accumulated_shards, layers_alone, with_logging_and_evaluation],
)
def test_steps_are_counted_and_timed(lab, program):
    job, plain = Training(2), Training(2)
    job.compute(2)  # warm-up
    for step in range(40):
        program(job, step)
        program(plain, 0)
    report = job.report(lab)
    assert (report["verdict"], report["slowdown"]) == ("healthy", 1)
    assert report["steps"]["count"] == 40 and report["steps"]["changes"] == []
    assert report["steps"]["seconds"] == pytest.approx(step_time(plain, 40), rel=0.01)


@pytest.mark.parametrize(("ratio", "is_told"), [(1.05, False), (1.15, True)])
def test_onset_and_recovery_of_everything(lab, ratio, is_told):
    job = data_parallel(90, lambda rank, step: 0.05 * (ratio if 30 <= step < 60 else 1))
    report = job.report(lab)
    changes = [(change["step"], change["ratio"]) for change in report["steps"]["changes"]]
    expected = [(30, pytest.approx(ratio, abs=0.02)), (60, pytest.approx(1 / ratio, abs=0.02))]
    assert changes == (expected if is_told else [])
    assert findings(report) == [("uniform-slowdown", [])] * is_told
    assert [(f["since_step"], f["until_step"]) for f in report["findings"]] == [(30, 60)] * is_told


def test_a_larger_batch_is_no_slowdown(lab):
    job = Training(2)
    for step in range(60):
        job.compute(0.05 * (1 + step // 30))
        job.reduce(count=BULK * (1 + step // 30), name="all-gather")
        job.reduce()
    report = job.report(lab)
    assert [change["step"] for change in report["steps"]["changes"]] == [30]
    assert findings(report) == []


@pytest.mark.parametrize("slow", [None, 1])
def test_a_job_with_no_period_is_judged_in_windows(lab, slow):
    job = Training(4)
    for _ in range(400):
        batch = job.noise.randint(1, 500)
        job.compute(lambda rank, batch=batch: 2e-5 * batch * (1.3 if rank == slow else 1))
        job.reduce(count=4096 * batch, seconds=2e-4)
    report = job.report(lab)
    assert report["steps"]["windows"]
    assert findings(report) == ([("slow-gpu", [1])] if slow else [])


@pytest.mark.sanitized
def test_layout_and_bubbles_of_a_pipeline(lab):
    layout = two_pipelines(12, lambda rank: 0.03).report(lab)["layout"]
    assert (layout["data"], layout["tensor"], layout["pipeline"]) == (2, 1, 3)
    assert [stage["ranks"] for stage in layout["stages"]] == [[0, 1], [2, 3], [4, 5]]
    # Every stage idles for one forward and one backward pass of each of the others.
    for stage in layout["stages"]:
        assert stage["compute"] == pytest.approx(0.12, rel=0.03)
        assert sum(stage["bubbles"].values()) == pytest.approx(0.06, rel=0.1)
    assert layout["stages"][0]["bubbles"]["warm_up"] == pytest.approx(0.06, rel=0.1)


def test_too_few_steps_are_not_judged(lab):
    report = data_parallel(5, lambda rank, step: 0.05 * (1 + rank)).report(lab)
    assert (findings(report), report["slowdown"], report["steps"]) == ([], None, None)
    assert noted(report, "not judged")


def test_a_late_onset_in_a_long_run_is_not_diluted(lab):
    steps = 20_000  # more than a log holds, and ten times what the history does
    job = data_parallel(steps, lambda rank, step: 0.07 if rank and step >= 19_000 else 0.05, 2)
    report = job.report(lab)
    assert report["steps"]["count"] == steps and findings(report) == [("slow-gpu", [1])]
    assert report["findings"][0]["since_step"] == pytest.approx(19_000, abs=10)
    assert report["slowdown"] == pytest.approx(71 / 51, rel=0.02)
    assert report["gpu_hours_lost"] == pytest.approx(2 * 1000 * 0.02 / 3600, rel=0.05)
    assert report["run_slowdown"] == pytest.approx(1.02, abs=0.005)
