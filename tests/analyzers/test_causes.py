"""Each cause of a slow job, beside a healthy twin."""

import pytest
from harness import findings, noted
from training import Training, data_parallel, step_time, two_pipelines

pytestmark = pytest.mark.sanitized
BOTH = pytest.mark.parametrize("faulty", [False, True])
FACT_SETTING, FACT_HOST = 2, 3


@BOTH
def test_a_straggler_is_followed_through_a_pipeline(lab, faulty):
    job = two_pipelines(20, lambda rank: 0.015 if rank == 3 and faulty else 0.01)
    slowdown = step_time(job, 20) / step_time(two_pipelines(20), 20)
    report = job.report(lab)
    assert findings(report) == [("slow-gpu", [3])] * faulty
    assert report["slowdown"] == pytest.approx(slowdown, rel=0.02)


@BOTH
def test_a_heavy_stage(lab, faulty):
    job = two_pipelines(20, lambda rank: (0.016 if rank >= 4 else 0.007) if faulty else 0.01)
    slowdown = step_time(job, 20) / step_time(two_pipelines(20), 20)
    report = job.report(lab)
    assert findings(report) == [("heavy-stage", [])] * faulty
    assert report["slowdown"] == pytest.approx(slowdown, rel=0.03)


@BOTH
def test_a_job_that_only_sends_and_receives(lab, faulty):
    job = Training(4)
    for step in range(40):
        job.pipeline(
            job.ranks,
            lambda rank, slow=faulty and step >= 20: 0.015 if slow and rank == 2 else 0.01,
        )
    report = job.report(lab)
    assert findings(report) == [("slow-gpu", [2])] * faulty
    assert report["steps"]["count"] == pytest.approx(40, abs=1)


@pytest.mark.parametrize(("every", "expected"), [(1, [("late-host", [2])]), (8, [])])
def test_a_late_loader_in_a_large_step_is_no_checkpoint(lab, every, expected):
    job = Training(3)
    for step in range(64):
        job.pause(2, 0.03 * (step % every == 0))
        for backward in [False] * 6 + [True] * 6:
            job.reduce(name="all-gather", seconds=2e-4)
            job.compute(0.005)
            if backward:
                job.reduce(seconds=2e-4)
    report = job.report(lab)
    assert findings(report) == expected and noted(report, "checkpoint") != bool(expected)


def test_a_straggler_that_comes_and_goes(lab):
    job = data_parallel(100, lambda rank, step: 0.08 if rank == 1 and step % 30 >= 20 else 0.05)
    report = job.report(lab)
    assert findings(report) == [("slow-gpu", [1])] and report["findings"][0]["since_step"] == 20


def test_stragglers_share_the_cost_though_one_hides_the_other(lab):
    report = data_parallel(30, lambda rank, step: {1: 0.08, 5: 0.06}.get(rank, 0.05), 8).report(lab)
    assert findings(report) == [("slow-gpu", [1]), ("slow-gpu", [5])]
    assert [f["share"] for f in report["findings"]] == pytest.approx([0.7, 0.3], abs=0.06)
    assert report["slowdown"] == pytest.approx(81 / 51, rel=0.02)


@BOTH
def test_rotating_pauses(lab, faulty):
    def pause(job, _):
        job.pause(job.noise.randrange(8), 0.1 if faulty else 0.001)

    report = data_parallel(60, size=8, before=pause).report(lab)
    assert findings(report) == [("rotating-pause", [])] * faulty
    assert report["slowdown"] == pytest.approx(151 / 51 if faulty else 1, rel=0.03)


def grid(crossing):
    """Four hosts of two ranks, where each rank reduces with one on each of two other hosts."""
    job = Training(8, per_host=2)
    pairs = [(rank, rank ^ bit) for bit in (2, 4) for rank in job.ranks if not rank & bit]
    within = [job.comm([rank, rank + 1]) for rank in job.ranks[::2]]
    comms = {job.comm(pair): pair for pair in pairs}
    for step in range(40):
        job.compute(0.02)
        for comm, pair in comms.items():
            job.reduce(comm, 0.005 * crossing(pair, step))
        for pair in within:
            job.reduce(pair, 2e-4)
    return job


@pytest.mark.parametrize(
    ("crossing", "expected"),
    [
        (lambda pair, step: 1, []),
        (lambda pair, step: 3 if pair == (1, 5) else 1, [("slow-link", [1, 5])]),
        (lambda pair, step: 3 if {4, 5} & set(pair) else 1, [("slow-link", [4, 5])]),
        (lambda pair, step: 3 if step >= 20 else 1, [("slow-transport", [])]),
    ],
    ids=["sound", "link", "host", "all"],
)
def test_slow_transfers_are_located(lab, crossing, expected):
    assert findings(grid(crossing).report(lab)) == expected


@pytest.mark.parametrize(
    ("facts", "seconds", "is_told"),
    [
        ({"rdma-adapters=4": FACT_HOST, "NCCL_IB_DISABLE=1": FACT_SETTING}, 0.02, True),
        ({"rdma-adapters=4": FACT_HOST, "NCCL_NET=socket": FACT_SETTING}, 0.02, True),
        ({"rdma-adapters=4": FACT_HOST, "rdma-open=0": FACT_HOST}, 0.02, True),
        ({"rdma-adapters=4": FACT_HOST, "rdma-open=1": FACT_HOST}, 0.02, False),
        ({"rdma-adapters=0": FACT_HOST, "NCCL_IB_DISABLE=1": FACT_SETTING}, 0.02, False),
        ({"rdma-adapters=4": FACT_HOST, "rdma-open=0": FACT_HOST}, 0.002, False),
    ],
)
def test_sockets_beside_rdma_adapters(lab, facts, seconds, is_told):
    job = Training(4)
    for rank in job.ranks:
        for text, kind in facts.items():
            job.add(rank, "fact", 0, kind=kind, text=text)
    for _ in range(20):
        job.compute(0.05)
        job.reduce(seconds=seconds)
    assert findings(job.report(lab)) == [("slow-transport", [])] * is_told
