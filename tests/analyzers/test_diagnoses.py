"""Each detector beside its healthy twin, on synthetic traces."""

import random

import pytest
from harness import findings, noted, operations
from synthetic import VANISHED, Job, shift_clocks, write_events

pytestmark = pytest.mark.sanitized


def diagnose(lab, job):
    return lab.report(job.write(lab.traces))


def noisy(seed, slow=(), extra=0.002):
    noise = random.Random(seed)
    return lambda rank, step: 0.01 * noise.lognormvariate(0, 0.03) + extra * (rank in slow)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slow", [(), (5,), (1, 6)])
def test_slow_gpus_among_noisy_ones(lab, seed, slow):
    job = Job(8)
    report = diagnose(lab, job.end(job.steps(100, gpu=noisy(seed, slow))))
    assert sorted(findings(report)) == [("slow-gpu", [rank]) for rank in slow]
    assert report["slowdown"] == pytest.approx(1.15 if slow else 1, abs=0.05)


def test_late_host(lab):
    job = Job(4)
    end = job.steps(60, gpu=noisy(0), host=lambda rank, step: 0.004 if rank == 1 else 1e-4)
    assert findings(diagnose(lab, job.end(end))) == [("late-host", [1])]


@pytest.mark.parametrize(("every", "expected"), [(2, [("late-host", [1])]), (10, [])])
def test_periodic_pause_is_a_checkpoint_unless_it_is_frequent(lab, every, expected):
    job = Job(4)
    pauses = {(1, step): 0.05 for step in range(0, 300, every)}
    end = job.steps(300, gpu=noisy(0), host=lambda *moment: pauses.get(moment, 1e-4))
    report = diagnose(lab, job.end(end))
    assert findings(report) == expected and noted(report, "checkpoint") != bool(expected)


def test_host_that_was_waiting_for_its_gpu_is_not_late(lab):
    job, now = Job(4), 0.1
    for _ in range(60):
        done = {rank: now + (0.014 if rank == 1 else 0.01) for rank in job.ranks}
        for rank in job.ranks:
            job.add(rank, "wait", done[rank] - 1e-5, since=job.nanos(now + 1e-4))
        now = job.all_reduce(job.world, done.get, done.get)
    assert findings(diagnose(lab, job.end(now))) == [("slow-gpu", [1])]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["uniform", "heavy-tailed", "mostly-full"])
def test_data_imbalance_is_nobodys_fault(lab, seed, shape):
    noise = random.Random(seed)
    draw = {
        "uniform": lambda: noise.uniform(0.2, 1),
        "heavy-tailed": lambda: noise.paretovariate(1.5),
        "mostly-full": lambda: 1 if noise.random() < 0.9 else 0.1,
    }[shape]
    job = Job(8)
    report = diagnose(lab, job.end(job.steps(200, gpu=lambda rank, step: 0.01 * draw())))
    # Batches that are mostly full lose about as much as it takes for a finding.
    allowed = [[("data-imbalance", [])]] + [[]] * (shape == "mostly-full")
    assert findings(report) in allowed


def test_heavy_pipeline_stage_is_not_compared_with_a_light_one(lab):
    job, now = Job(2), 0.1
    for _ in range(60):
        sent = now + 0.002
        job.op(0, job.world, "send", now, sent, sent + 1e-4, peer=1)
        job.op(1, job.world, "receive", now, now + 1e-5, sent + 1e-4, peer=0)
        now = job.all_reduce(
            job.world, {0: now + 1e-4, 1: now + 1e-4}.get, {0: sent + 1e-3, 1: sent + 0.02}.get
        )
    assert findings(diagnose(lab, job.end(now))) == [("heavy-stage", [])]


@pytest.mark.parametrize(("mps", "extra", "blamed"), [(0, 0.002, 0), (0, 0.01, 1), (1, 0.002, 1)])
def test_taking_turns_on_one_gpu(lab, mps, extra, blamed):
    job = Job(2)
    for rank in job.ranks:
        job.add(rank, "device", 0, uuid_low=9, mps=mps)
    report = diagnose(lab, job.end(job.steps(60, gpu=noisy(0, (1,), extra))))
    assert findings(report) == [("slow-gpu", [1])] * blamed


def hung_at_last(size=4, absent=(2,)):
    job = Job(size)
    now = job.steps(20)
    for rank in job.ranks:
        if rank not in absent:
            job.op(rank, job.world, "all-reduce", now, now + 0.01)
    return job, now


def test_clocks_are_aligned_whatever_their_offset_and_drift(lab):
    job, now = hung_at_last()
    job.end(now + 0.01, [2], VANISHED).end(now + 0.5, [0, 1, 3], VANISHED)
    skews = {
        hex(1000): (0, 0),
        hex(1001): (-3600, 1e-4),
        hex(1002): (7.5, -1e-4),
        hex(1003): (-2, 0),
    }
    report = lab.report(write_events(shift_clocks(job.all_events(), skews.get), lab.traces))
    assert findings(report) == [("killed", [2])]
    offsets = [rank["clock_offset_ns"] / 1e9 for rank in report["ranks"]]
    assert offsets == pytest.approx([0, 3600, -7.5, 2], abs=1e-4)


@pytest.mark.parametrize(
    ("wait", "verdict", "expected"),
    [(0.2, "healthy", []), (1.5, "inconclusive", []), (600, "failed", [("never-issued", [2])])],
)
def test_absence_needs_a_long_wait(lab, wait, verdict, expected):
    job, now = hung_at_last()
    report = diagnose(lab, job.end(now + wait, how=VANISHED))
    assert (report["verdict"], findings(report)) == (verdict, expected)


def test_wait_that_the_job_has_survived_before_is_no_hang(lab):
    job = Job(4)
    now = job.steps(20, host=lambda rank, step: 30 if (rank, step) == (2, 9) else 1e-4)
    for rank in (0, 1, 3):
        job.op(rank, job.world, "all-reduce", now, now + 0.01)
    assert findings(diagnose(lab, job.end(now + 25, how=VANISHED))) == []


@pytest.mark.parametrize("aborts", [False, True])
def test_victim_that_times_out_and_dies_first_is_not_blamed(lab, aborts):
    job, now = hung_at_last()
    if aborts:
        job.call(0, job.world, "abort", now + 599)
        job.add(0, "kernel", now + 599.1, clock=1, launch=(1 << 40) + 21)
    job.end(now + 600, [0], VANISHED).end(now + 601, [1, 2, 3], VANISHED)
    assert findings(diagnose(lab, job)) == [("never-issued", [2])]


def test_rank_that_exits_early(lab):
    job, now = hung_at_last()
    job.end(now + 0.1, [2]).end(now + 30, [0, 1, 3], VANISHED)
    assert findings(diagnose(lab, job)) == [("left-early", [2])]


def test_cancellation_that_reaches_hosts_at_different_times(lab):
    job, now = hung_at_last(absent=(0, 1))
    job.end(now + 0.01, [0, 1], VANISHED).end(now + 0.8, [2, 3], VANISHED)
    assert findings(diagnose(lab, job)) == []


@pytest.mark.parametrize("doubt", ["no trace", "lost records"])
def test_absence_that_is_not_proven_blames_nobody(lab, doubt):
    job, now = hung_at_last()
    job.end(now + 600, [0, 1, 3], VANISHED)
    if doubt == "no trace":
        del job.events[2]
    elif doubt == "lost records":
        job.add(2, "loss", now + 1, cause=0, total=5)
        job.end(now + 600, [2], VANISHED)
    report = diagnose(lab, job)
    assert (report["verdict"], findings(report)) == ("inconclusive", [])
    assert noted(report, "cannot show for whom")


def test_without_marks_a_rank_behind_a_waiting_peer_is_not_blamed(lab):
    job = Job(4)
    first, second, third = job.comm([0, 1]), job.comm([1, 2]), job.comm([2, 3])
    # Rank 0 is absent. Rank 2 waits for rank 1, so it never joins rank 3.
    for rank, comm, time in [(1, first, 1), (1, second, 1.1), (2, second, 1.1), (3, third, 1.2)]:
        job.call(rank, comm, "all-reduce", time, number=1, count=256)
    assert findings(diagnose(lab, job.end(60, how=VANISHED))) == [("never-issued", [0])]


def test_receive_that_nobody_sends_to(lab):
    job = Job(3)
    now = job.steps(5)
    job.op(0, job.world, "receive", now, now + 0.01, peer=1)
    job.op(1, job.world, "receive", now, now + 0.01, peer=2)
    assert findings(diagnose(lab, job.end(now + 60, how=VANISHED))) == [("never-issued", [2])]


def test_opposite_orders_on_two_communicators(lab):
    job = Job(2)
    other, now = job.comm([0, 1]), job.steps(5)
    for rank, order in enumerate([(job.world, other), (other, job.world)]):
        job.op(rank, order[0], "all-reduce", now, now + 0.01)
        job.op(rank, order[1], "all-reduce", now + 0.001)
    assert findings(diagnose(lab, job.end(now + 60, how=VANISHED))) == [("circular-wait", [])]


def test_operation_that_all_start_and_none_finishes(lab):
    job, now = hung_at_last(absent=())
    assert findings(diagnose(lab, job.end(now + 60, how=VANISHED))) == [("never-finished", [])]


@pytest.mark.parametrize(("status", "expected"), [(0, []), (1, [("nccl-error", [3])])])
def test_first_to_see_an_error_is_named(lab, status, expected):
    job = Job(4)
    now = job.steps(5)
    for rank in job.ranks:
        job.add(rank, "async_error", now + (1 if rank == 3 else 2), comm=job.world, result=6)
    report = diagnose(lab, job.end(now + 3, status=status))
    assert findings(report) == expected
    assert "Rank 3 (node3) was the first to get an error: ncclRemoteError" in str(report)


@pytest.mark.parametrize(
    ("count", "datatype", "expected"), [(1024, 0, []), (255, 7, [("count-mismatch", [])])]
)
def test_send_and_receive_must_agree_in_bytes(lab, count, datatype, expected):
    job = Job(2)
    job.op(0, job.world, "send", 1, 1.1, 1.2, peer=1)
    job.op(1, job.world, "receive", 1, 1.1, 1.2, peer=0, count=count, datatype=datatype)
    assert findings(diagnose(lab, job.end(2))) == expected


def test_restart_with_the_same_unique_id_is_a_job_of_its_own(lab):
    for key, steps in ((1, 5), (2, 8)):
        job = Job(4, key=key, start=10 * key)
        job.end(job.steps(steps)).write(lab.traces)
    report = lab.report()
    assert operations(report) == dict.fromkeys(range(4), 8) and len(report["other_jobs"]) == 1


@pytest.mark.parametrize("spanning", [True, False])
def test_numbering_without_a_launcher(lab, spanning):
    job = Job(3, launcher_ranks=False, host="node")
    for rank in job.ranks:
        job.events[rank][0]["pid"] = 9 - rank
        if not spanning:
            job.events[rank].pop()
    if not spanning:
        job.comm([0, 1])
        job.comm([1, 2])
    report = diagnose(lab, job.end(1))
    assert [rank["pid"] for rank in report["ranks"]] == ([9, 8, 7] if spanning else [7, 8, 9])
    assert report["job"]["rank_numbering"].startswith("communicator" if spanning else "host")
