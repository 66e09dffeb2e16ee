"""What the records and reports say of PyTorch's profiles."""

import random
from collections import Counter

import pytest
from harness import LAGGARD, SOURCE, findings, noted, operations
from kineto import (
    BASE,
    HYBRID_GROUPS,
    ORIGIN,
    Job,
    data_parallel,
    event,
    hybrid,
    imported,
    meetings,
)

REAL = SOURCE.parent / "shared/data/kineto"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason=f"{REAL} is absent")
STYLES = ["numbered", "described", "titled", "bare"]


def nanos(time):
    return BASE + round((ORIGIN + time) * 1000)


def slow_job(style="numbered", steps=30):
    return Job(4, style).run(steps, lambda job: data_parallel(job, {2: 1.5}))


def assert_truly_matched(lab, job):
    """In the simulation, partners end at the same instant."""
    found = meetings(imported(lab))
    for calls in found:
        first = next(iter(calls.values()))
        is_message = first["name"] in ("send", "receive")
        assert len(calls) == (2 if is_message else len(job.groups.get(first["group"], job.ranks)))
        ends = [call["end"] - round(job.skew[rank] * 1000) for rank, call in calls.items()]
        assert max(ends) - min(ends) < 10
    return len(found)


def assert_blames_nobody(report, words):
    assert (report["verdict"], findings(report)) == ("inconclusive", [])
    assert noted(report, words)


def test_a_call_keeps_its_times_and_arguments(lab):
    job = Job(2)
    job.now = {0: 1000.125, 1: 2000.0}
    job.collective(count=lambda rank: 77)
    job.write(lab.traces)
    (call,) = imported(lab)[0]
    assert (call["name"], call["count"], call["datatype"]) == ("all-reduce", 77, 7)
    assert (call["group"], call["stream"]) == ("0", "0x14")
    assert (call["time"], call["start"], call["end"]) == (
        BASE + ORIGIN * 1000 + 1010125,
        BASE + ORIGIN * 1000 + 1040125,
        BASE + ORIGIN * 1000 + 2400000,
    )
    assert lab.events("launch")[0]["time"] == call["time"] + 20_000
    assert [rank["host"] for rank in lab.report()["ranks"]] == ["node0", "node0"]


@pytest.mark.parametrize("style", STYLES)
def test_a_slow_rank_is_blamed_and_a_healthy_job_is_not(lab, style):
    report = lab.report(slow_job(style).write(lab.traces))
    assert [culprits for _, culprits in findings(report)] == [[2]]
    assert operations(report) == dict.fromkeys(range(4), 30)
    assert noted(report, "name no process group") == (style in ("titled", "bare"))
    healthy = Job(4, style).run(30, data_parallel).write(lab.folder / "healthy")
    assert lab.report(healthy)["verdict"] == "healthy"


@pytest.mark.sanitized
@pytest.mark.parametrize("style", STYLES[:2])
def test_groups_and_coalesced_messages_are_matched(lab, style):
    job = Job(4, style, HYBRID_GROUPS).run(5, hybrid)
    assert lab.report(job.write(lab.traces))["verdict"] == "healthy"
    assert assert_truly_matched(lab, job) == 5 * 15
    calls = imported(lab)[2][:5]
    assert [(call["name"], call["group"], call["peer"]) for call in calls[:3]] == [
        ("receive", "3", 0),
        ("receive", "3", 0),
        ("send", "3", 0),
    ]
    assert list(Counter(call["batch"] for call in calls).values()) == [1, 2, 2]


@pytest.mark.parametrize("seed", range(40))
def test_ragged_edges_and_wrong_clocks_never_look_like_a_fault(lab, seed):
    dice = random.Random(seed)
    style = STYLES[seed % 4]
    if style in STYLES[:2]:
        job = Job(4, style, HYBRID_GROUPS, seed).run(12, hybrid)
    else:
        job = Job(4, style, seed=seed).run(40, data_parallel)
    for rank, end in job.now.items():
        job.cut(rank, dice.uniform(0, 0.2) * end, dice.uniform(0.8, 1) * end)
        job.skew[rank] = dice.randrange(100) if style == "bare" else dice.randrange(3_000_000)
    report = lab.report(job.write(lab.traces))
    assert (report["verdict"], findings(report)) == ("healthy", [])
    assert noted(report, "Kernels left out")
    assert assert_truly_matched(lab, job) >= 20


def test_profilers_that_number_steps_differently_are_matched_by_time(lab):
    job = Job(4, "described", HYBRID_GROUPS).run(12, hybrid)
    for mark in job.events[3]:
        if mark["name"].startswith("ProfilerStep#"):
            mark["name"] = f"ProfilerStep#{int(mark['name'][13:]) + 2}"
    job.write(lab.traces)
    assert assert_truly_matched(lab, job) == 12 * 15


def test_a_rank_that_leaves_collectives_late_is_not_taken_for_a_wrong_clock(lab):
    def step(job):
        job.exchange([(0, 1), (1, 0)])
        job.compute()
        job.collective()
        job.events[0][-2]["dur"] += 5000
        job.events[1][-2]["dur"] += 9000
        job.compute()

    report = lab.report(Job(2, "described").run(5, step).write(lab.traces))
    assert operations(report) == {0: 15, 1: 15} and not noted(report, "cannot be matched")


def test_nobody_is_blamed_while_a_rank_is_missing(lab):
    report = lab.report(slow_job().write(lab.traces, ranks=[0, 1, 2]))
    assert_blames_nobody(report, "Only 3 of 4 ranks")
    assert operations(report) == dict.fromkeys(range(3), 30)


@pytest.mark.parametrize("style", STYLES)
def test_windows_that_share_no_step_are_not_matched(lab, style):
    job = slow_job(style)
    for rank, end in job.now.items():
        job.cut(rank, *((0.6 * end, end) if rank == 1 else (0, 0.3 * end)))
    assert_blames_nobody(lab.report(job.write(lab.traces)), "cannot be matched")


@pytest.mark.parametrize("style", STYLES)
def test_lost_events_do_not_shift_the_matching(lab, style):
    job = slow_job(style)
    for rank, lost in ((0, 50), (1, 150), (3, 260)):
        job.events[rank] = [e for e in job.events[rank] if e["args"].get("correlation") != lost]
    assert_blames_nobody(lab.report(job.write(lab.traces)), "cannot be matched")


@pytest.mark.parametrize("style", STYLES[2:])
def test_unnamed_groups_are_not_taken_for_the_whole_job(lab, style):
    def step(job):
        job.compute(slow={2: 1.5})
        job.collective(group="1")
        job.collective(group="2")

    job = Job(4, style, HYBRID_GROUPS[:2]).run(30, step)
    assert_blames_nobody(lab.report(job.write(lab.traces)), "cannot be matched")


def test_a_small_group_with_no_name_is_not_taken_for_the_whole_job(lab):
    job = Job(4, "described").run(30, data_parallel)
    for events in job.events.values():
        for e in events:
            if e["args"].pop("Process Group Name", None):
                e["args"]["Group size"] = 2
    assert_blames_nobody(lab.report(job.write(lab.traces)), "cannot be matched")


def test_uneven_sizes_are_no_mismatch(lab):
    job = Job(3, "described")
    for name in ("all_gather", "reduce_scatter", "all_to_all"):
        job.collective(name, count=lambda rank: 10 + rank)
    assert lab.report(job.write(lab.traces))["verdict"] == "healthy"
    assert {call["count"] for calls in imported(lab).values() for call in calls} == {-1}


def test_a_graphs_kernels_are_calls_made_at_its_launch(lab):
    job = Job(2, "bare").run(3, lambda job: [data_parallel(job) for _ in range(4)])
    for events in job.events.values():
        for e in events:
            position = (e["args"]["correlation"] // 10 - 1) % 4
            e["args"]["correlation"] -= 10 * position
            if e["cat"] == "kernel":
                e["args"]["stream"] = 100 + position
            else:
                e["name"] = "cudaGraphLaunch" if position == 0 else None
        events[:] = [e for e in events if e["name"]]
    assert lab.report(job.write(lab.traces))["verdict"] == "healthy"
    assert assert_truly_matched(lab, job) == 12
    assert list(Counter(call["time"] for call in imported(lab)[1]).values()) == [4, 4, 4]


def test_a_call_with_two_kernels_is_one_operation(lab):
    job = Job(2)
    job.collective()
    job.kernel(0, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 1040, 1400, 1500)
    job.write(lab.traces)
    assert [(call["start"], call["end"]) for call in imported(lab)[0]] == [
        (nanos(1040), nanos(1500))
    ]


def test_only_the_waits_of_threads_that_call_nccl_count(lab):
    job = Job(2).run(2, data_parallel)
    job.events[0] += [
        event("cuda_runtime", "cudaMemcpyAsync", 2000, 3000, correlation=12),
        event("cuda_runtime", "cudaStreamSynchronize", 6000, 4000, correlation=13),
        event("cuda_runtime", "cudaEventSynchronize", 2000, 8000, tid=8, correlation=14),
        event("cuda_sync", "Stream Synchronize", 6000, 4000, correlation=13),
    ]
    job.write(lab.traces)
    assert [(e["since"], e["time"]) for e in lab.events("wait")] == [(nanos(3000), nanos(10000))]


def test_a_group_is_known_from_a_shortened_list(lab):
    odd = list(range(1, 70, 2))
    job = Job(70, groups=[odd])
    job.collective()
    job.collective(group="1")
    job.write(lab.traces, edit=lambda document: document["distributedInfo"].pop("pg_config"))
    assert assert_truly_matched(lab, job) == 2
    assert imported(lab)[65][1]["place"] == 32


def test_the_newest_window_is_reported_and_a_copy_is_not_another(lab):
    lab.traces.mkdir()
    slow_job().write(lab.traces / "first")
    later = Job(4).run(20, data_parallel)
    later.skew = dict.fromkeys(later.ranks, 2_000_000)
    later.write(lab.traces / "second")
    later.write(lab.traces / "copy")
    assert operations(lab.report()) == dict.fromkeys(range(4), 20)
    assert lab.report("--job", 1, lab.traces)["findings"][0]["culprits"] == [2]
    assert lab.run(LAGGARD, "report", "--job", 2, lab.traces).returncode == 2


@needs_real
def test_a_real_step_with_no_metadata(lab):
    found = meetings(imported(lab, REAL / "dlrm-8-ranks"))
    assert [len(calls) for calls in found] == [8] * 8
    assert [calls[0]["name"] for calls in found[:5]] == ["all-to-all"] * 4 + ["all-reduce"]
    starts = [{rank: call["start"] for rank, call in calls.items()} for calls in found[:5]]
    assert [max(times, key=times.get) for times in starts] == [7] * 5
    assert max(times[7] - min(times.values()) for times in starts) == 7_624_000
    report = lab.report(REAL / "dlrm-8-ranks")
    assert report["verdict"] != "failed" and noted(report, "step 10")
    assert all(culprits in ([], [7]) for _, culprits in findings(report))


@needs_real
@pytest.mark.parametrize(
    ("folder", "counts", "words"),
    [("trace_filter", {0: 10, 1: 10}, "2 of 128"), ("nccl_parser_config", {0: 21}, "1 of 2")],
)
def test_real_profiles_of_a_few_ranks(lab, folder, counts, words):
    report = lab.report(REAL / folder)
    assert_blames_nobody(report, words)
    assert operations(report) == counts


@needs_real
def test_a_real_profile_with_no_gpu(lab):
    done = lab.run(LAGGARD, "report", REAL / "cpu_only")
    assert done.returncode == 2 and "no NCCL kernel" in done.stderr
