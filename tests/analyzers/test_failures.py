"""The wait-for graph, deaths and errors, each beside its healthy twin, on synthetic traces."""

import random
import signal

import pytest
from harness import findings, noted
from synthetic import StagedJob, shift_clocks, write_events

pytestmark = pytest.mark.sanitized


def diagnose(lab, job, after=600):
    return lab.report(job.end_the_rest(after).write(lab.traces))


def said(report, index=0):
    finding = report["findings"][index]
    return "\n".join([finding["summary"], *finding["evidence"], finding["action"]])


def conditions(report):
    return [rank["condition"] for rank in report["ranks"]]


def warmed_up(size=4, **options):
    job = StagedJob(size, **options)
    job.steps(5)
    return job


def wait_in(job, comm, ranks, time=1):
    return {rank: job.issue(rank, comm, "all-reduce", time, "running") for rank in ranks}


def test_chain_through_three_communicators_has_one_root(lab):
    job = warmed_up(8)
    wait_in(job, job.comm([4, 5]), [4])
    second = job.comm([2, 3, 4])
    wait_in(job, second, [2, 3])
    job.issue(4, second, "all-reduce", 1.1, "queued")
    wait_in(job, job.world, [0, 1, 6, 7])
    report = diagnose(lab, job)
    assert findings(report) == [("never-issued", [5])]
    assert report["findings"][0]["victims"] == [0, 1, 2, 3, 4, 6, 7]
    assert "victims: ranks 0-4, 6-7" in said(report)


@pytest.mark.parametrize("seed", range(6))
def test_random_tree_of_waits_blames_only_its_root(lab, seed):
    noise = random.Random(seed)
    job = warmed_up(24)
    root, *others = noise.sample(list(job.ranks), 24)
    for count, rank in enumerate(others):
        holder = noise.choice([root, *others[:count]])
        job.issue(rank, job.world, "receive", 1 + noise.random(), "running", peer=holder)
    report = diagnose(lab, job)
    assert findings(report) == [("never-issued", [root])]
    assert report["findings"][0]["victims"] == sorted(others)


def test_independent_faults_give_separate_findings(lab):
    job = warmed_up(8)
    first, second, third, fourth = (job.comm([n, n + 1]) for n in (0, 2, 4, 6))
    wait_in(job, first, [0], 1)
    wait_in(job, second, [2], 2)
    job.issue(3, second, "all-reduce", 2, "queued")
    wait_in(job, third, [4], 3)
    job.enter(5, "all-reduce", 3, comm=third)
    wait_in(job, fourth, [6], 4)
    job.die(7, 4, signal.SIGSEGV)
    report = diagnose(lab, job)
    assert findings(report) == [
        ("never-issued", [1]),
        ("never-started", [3]),
        ("stuck-in-call", [5]),
        ("crashed", [7]),
    ]
    assert [finding["victims"] for finding in report["findings"]] == [[0], [2], [4], [6]]
    assert conditions(report)[1::2] == ["never-issued", "queued", "stuck-in-call", "crashed"]
    assert set(conditions(report)[::2]) == {"never-finished"}


def test_kernel_queued_behind_another_stream_is_a_victim(lab):
    job = warmed_up(3)
    left, right = job.comm([0, 1]), job.comm([1, 2])
    job.issue(1, left, "all-reduce", 1, "running", stream=1)
    job.issue(1, right, "all-reduce", 1.1, "queued", stream=2)
    wait_in(job, right, [2])
    assert findings(diagnose(lab, job)) == [("never-issued", [0])]


def test_rank_that_waits_for_its_own_gpu(lab):
    job = warmed_up()
    wait_in(job, job.world, [0, 1, 3])
    job.block(2, "cuStreamSynchronize", 1)
    report = diagnose(lab, job)
    assert findings(report) == [("stuck-on-gpu", [2])] and conditions(report)[2] == "blocked"


def test_idle_rank_with_an_early_receive_is_a_root_and_not_a_deadlock(lab):
    job = warmed_up(2)
    job.issue(0, job.world, "receive", 1, "running", peer=1, stream=1)
    job.issue(1, job.world, "all-reduce", 1, "running")
    job.block(1, "cuStreamSynchronize", 1.1)
    assert findings(diagnose(lab, job)) == [("never-issued", [0])]


@pytest.mark.parametrize(
    ("name", "lost", "expected"),
    [
        ("all-gather", False, [("left-behind", [2])]),
        ("all-gather", True, []),
        ("broadcast", False, [("never-finished", [])]),
    ],
)
def test_operation_that_the_others_completed(lab, name, lost, expected):
    job = warmed_up()
    for rank in job.ranks:
        job.issue(rank, job.world, name, 1, "running" if rank == 2 else 1.1)
    if lost:
        job.add(2, "loss", 2, cause=0, total=5)
    assert findings(diagnose(lab, job)) == expected


def test_link_that_fails_partway_blames_none_of_those_left_waiting(lab):
    job = warmed_up(6)
    for rank in job.ranks:
        job.issue(rank, job.world, "all-gather", 1, "running" if rank > 3 else 1.1)
    assert findings(diagnose(lab, job)) == [("never-finished", [])]


@pytest.mark.parametrize("exits", [False, True])
def test_long_wait_that_ends_just_before_the_trace_does(lab, exits):
    job = warmed_up()
    wait_in(job, job.world, [1])
    for rank in (0, 2, 3):
        job.issue(rank, job.world, "all-reduce", 9, 9.001)
    report = diagnose(lab, job.end(9.002) if exits else job, after=9.002)
    assert findings(report) == [] and (report["verdict"] == "healthy" or not exits)


@pytest.mark.parametrize(("size", "culprits"), [(2, []), (4, [1])])
def test_opposite_orders_blame_only_a_minority(lab, size, culprits):
    job = warmed_up(size)
    other = job.comm(job.ranks)
    for rank in job.ranks:
        first, second = (other, job.world) if rank == 1 else (job.world, other)
        job.issue(rank, first, "all-reduce", 1, "running")
        job.issue(rank, second, "all-reduce", 1.1, "queued")
    # A sure cycle needs no more than a second.
    report = diagnose(lab, job, after=2.5)
    assert findings(report) == [("circular-wait", culprits)]
    assert "communicator 1" in said(report) and "communicator 2" in said(report)


def test_bystanders_show_which_of_two_is_out_of_order(lab):
    job = warmed_up()
    for rank in job.ranks:
        job.add(rank, "comm", 0, id=2, key=10 + rank // 2, rank=rank % 2, size=2, ready=1)
    job.issue(2, 1, "send", 0.5, 0.6, peer=3)  # the second pair runs other code
    job.issue(3, 1, "receive", 0.5, 0.6, peer=2)
    for rank, order in enumerate([(2, 1), (1, 2), (2, 1), (2, 1)]):
        job.issue(rank, order[0], "all-reduce", 1, "running" if rank < 2 else 1.05)
        job.issue(rank, order[1], "all-reduce", 1.1, "queued" if rank < 2 else "running")
    assert findings(diagnose(lab, job)) == [("circular-wait", [1])]


@pytest.mark.parametrize("grouped", [False, True])
def test_ring_that_receives_first(lab, grouped):
    job = warmed_up(6)
    for ring in ([0, 1, 2], [3, 4, 5]):
        comm = job.comm(ring)
        for place, rank in enumerate(ring):
            messages = [("receive", (place - 1) % 3), ("send", (place + 1) % 3)]
            if grouped:
                job.group(rank, comm, messages, 1, 1.1)
                continue
            job.issue(rank, comm, "receive", 1, "running", peer=messages[0][1])
            job.issue(rank, comm, "send", 1.1, "queued", peer=messages[1][1])
    report = diagnose(lab, job)
    assert findings(report) == ([] if grouped else [("circular-wait", [])])
    assert grouped or (
        "one group" in said(report) and report["findings"][0]["victims"] == [*range(6)]
    )


def test_group_is_held_by_its_one_missing_message(lab):
    job = warmed_up(3)
    job.group(1, job.world, [("send", 0), ("receive", 2)], 1, "running")
    job.issue(0, job.world, "receive", 1, 1.1, peer=1)
    assert findings(diagnose(lab, job)) == [("never-issued", [2])]


def test_blocking_call_behind_another_threads_collective(lab):
    job = warmed_up(2)
    comms = job.world, job.comm([0, 1])
    for rank in job.ranks:
        job.issue(rank, comms[rank], "all-reduce", 1, "running", thread=2, stream=2)
        job.block(rank, "cuMemFreeHost", 1.1, waits_for=2)
    report = diagnose(lab, job)
    assert findings(report) == [("blocking-call", [])]
    assert said(report).count("is blocked in cuMemFreeHost") == 2


def create(job, rank, time, size, split=False):
    """Enters the creation of communicator 9, and gives the call."""
    place = {"origin": 2, "parent": 1, "rank": -1} if split else {"rank": rank, "size": size}
    job.add(rank, "comm", time, id=9, key=9, **place)
    name = "ncclCommSplit" if split else "ncclCommInitRank"
    return job.enter(rank, name, time, number=9, comm=int(split))


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("goes_on", [False, True])
def test_rank_that_never_joins(lab, split, goes_on):
    job = warmed_up()
    for rank in (0, 1, 3):
        create(job, rank, 1, 4, split)
    if goes_on:
        wait_in(job, job.world, [2])
    assert findings(diagnose(lab, job)) == [("never-joined", [2])]


def test_split_without_a_colour_counts_as_joining(lab):
    job = warmed_up()
    create(job, 0, 1, 4, split=True)
    for rank in (1, 3):
        job.enter(rank, "ncclCommSplit", 1, comm=1)
    assert findings(diagnose(lab, job)) == [("never-joined", [2])]


@pytest.mark.parametrize(
    ("result", "message", "expected"),
    [
        (1, "Cuda failure 2 'out of memory'", ("init-failed", [2])),
        (2, "Error while creating shared memory segment /dev/shm/nccl-x", ("shm-full", [])),
    ],
)
def test_failed_creation_stands_above_the_errors_that_it_causes(lab, result, message, expected):
    job = warmed_up()
    for rank in job.ranks:
        time, outcome = (1.5, result) if rank == 2 else (2, 6)
        job.add(rank, "result", time, id=create(job, rank, 1, 4), result=outcome)
        job.add(rank, "message", time, result=outcome, text=message if rank == 2 else "closed")
    job.add(2, "fact", 1.5, kind=3, text=f"shm-free={3 << 20}")
    report = diagnose(lab, job.end(2.1, [0], status=1), after=3)
    assert findings(report) == [expected] and message in said(report)
    assert "errors followed on ranks 0-1, 3" in said(report)
    assert ("3.0 MiB free" in said(report)) == (result == 2)


def test_refused_call_that_the_job_gets_over_is_a_note(lab):
    job = StagedJob(2)
    job.add(1, "result", 0.01, id=job.enter(1, "ncclCommSplit", 0.01), result=4)
    job.steps(5)
    report = diagnose(lab, job, after=1)
    assert findings(report) == [] and noted(report, "carried on")


@pytest.mark.parametrize("retired", [False, True])
def test_destroy_under_a_live_graph(lab, retired):
    job = warmed_up(2)
    for rank in job.ranks:
        job.enter(rank, "all-reduce", 1, kind="captured_call", comm=1, capture=1, number=1)
        if retired:
            job.add(rank, "retire", 1.5, scope=3, id=1)
        job.enter(rank, "ncclCommDestroy", 2, comm=1)
    cause = "never-finished" if retired else "destroy-waits-for-graph"
    assert findings(diagnose(lab, job)) == [(cause, [])]


def test_first_operation_that_never_ends_says_that_the_path_never_worked(lab):
    job = StagedJob(4)
    wait_in(job, job.world, job.ranks)
    report = diagnose(lab, job)
    assert findings(report) == [("never-finished", [])] and "never worked" in said(report)


def test_gpu_error_explains_the_death_that_follows(lab):
    job = warmed_up()
    wait_in(job, job.world, [0, 1, 3])
    job.add(2, "gpu_error", 1, result=719)
    report = diagnose(lab, job.die(2, 1.5, signal.SIGABRT))
    assert findings(report) == [("gpu-error", [2])] and conditions(report)[2] == "gpu-error"


def test_work_that_an_abort_sets_free_does_not_hide_the_root(lab):
    job = warmed_up(3)
    left, right = job.comm([0, 1]), job.comm([1, 2])
    for rank, comm, start in [(1, left, 1), (1, right, 600.01), (2, right, 1)]:
        job.op(rank, comm, "all-reduce", 1, start, 600.02)
    job.call(1, job.world, "abort", 600)
    job.die(2, 600.3, signal.SIGABRT)
    assert findings(diagnose(lab, job, after=601)) == [("never-issued", [0])]


@pytest.mark.parametrize(
    ("number", "gap", "expected"),
    [
        (signal.SIGSEGV, 0.001, [("crashed", [2])]),
        (None, 0.05, [("killed", [2])]),
        (None, -0.05, []),
        (signal.SIGTERM, 0.5, []),
        (signal.SIGTERM, 60, [("killed", [2])]),
    ],
)
def test_death_before_the_launcher_ends_the_rest(lab, number, gap, expected):
    job = warmed_up()
    wait_in(job, job.world, [0, 1, 3], 0.9)
    report = diagnose(lab, job.die(2, 1, number), after=1 + gap)
    assert findings(report) == expected
    assert not (expected and number) or signal.Signals(number).name in said(report)


@pytest.mark.parametrize(("gap", "expected"), [(0.2, []), (1, [("killed", [2])])])
def test_sigkill_that_reaches_one_host_first(lab, gap, expected):
    job = warmed_up().die(2, 1).end_the_rest(1 + gap, signal=None)
    assert findings(lab.report(job.write(lab.traces))) == expected


def test_kernels_that_aborts_end_do_not_align_clocks(lab):
    job = StagedJob(2)
    pair = job.comm([0, 1])
    for rank, time in enumerate([2, 62]):
        job.call(rank, job.world, "abort", time)
        job.issue(rank, pair, "all-reduce", 1, time + 0.01)
    report = diagnose(lab, job.end(3, [0], status=1), after=63)
    assert [rank["clock_offset_ns"] for rank in report["ranks"]] == [0, 0]


def test_neighbours_that_a_launcher_kills_are_victims(lab):
    job = warmed_up(8, host="node")
    job.end(1, [2], status=1).die(3, 1.2).die(1, 1.2, signal.SIGTERM)
    wait_in(job, job.world, [0, 4, 5, 6, 7])
    assert findings(diagnose(lab, job)) == [("failed-exit", [2])]


def test_deaths_are_ordered_with_untimed_marks_and_skewed_clocks(lab):
    job = warmed_up()
    job.die(2, 1).end_the_rest(1.5, signal=None)
    events = job.all_events()
    for event in events:
        if event["type"] == "kernel":
            event.update(clock=1, start=0, end=0)
    skewed = shift_clocks(events, lambda process: (40 * (int(process, 16) % 3), 0))
    assert findings(lab.report(write_events(skewed, lab.traces))) == [("killed", [2])]


@pytest.mark.parametrize("resumed", [False, True])
def test_stopped_rank(lab, resumed):
    job = warmed_up()
    job.add(3, "stopped", 1.2, other=hex(1002), stopped=1)
    if resumed:
        job.add(3, "stopped", 1.5, other=hex(1002), stopped=0)
    else:
        job.die(2, 1)
    wait_in(job, job.world, [0, 1, 3])
    report = diagnose(lab, job)
    word = "never-issued" if resumed else "stopped"
    assert findings(report) == [(word, [2])] and conditions(report)[2] == word


@pytest.mark.parametrize(("salvaged", "culprits"), [(True, []), (False, [2])])
def test_trace_that_stops_with_the_job(lab, salvaged, culprits):
    job = warmed_up()
    wait_in(job, job.world, [0, 1, 3], 0.2)
    for rank in (0, 1, 3):
        job.die(rank, 600) if salvaged else job.add(rank, "cursor", 600)
    report = lab.report(job.write(lab.traces))
    assert findings(report) == [("fell-silent", culprits)] and "node2" in said(report)
    assert conditions(report)[2] == "unknown"


@pytest.mark.parametrize("times_out", [False, True])
def test_rank_that_is_busy_elsewhere(lab, times_out):
    job = warmed_up()
    pair = job.comm([2, 3])
    wait_in(job, job.comm([0, 1, 2]), [0, 1])
    for second in range(1, 61):
        for rank in (2, 3):
            job.issue(rank, pair, "all-reduce", second, second + 0.01)
    if times_out:
        job.die(0, 60.5, signal.SIGABRT)
    report = diagnose(lab, job, after=60.7)
    assert findings(report) == [("busy-elsewhere", [2])] * times_out
    assert conditions(report)[2] == "busy-elsewhere"


@pytest.mark.parametrize(("gap", "expected"), [(5, []), (0.01, [("never-issued", [0])])])
def test_server_that_has_been_idle_before(lab, gap, expected):
    job = StagedJob(4)
    for request in range(1, 4):
        for rank in job.ranks:
            end = 10 * request
            job.issue(rank, job.world, "broadcast", end - (gap if rank else 0.001), end)
    for rank in (1, 2, 3):
        job.issue(rank, job.world, "broadcast", 31, "running")
    report = diagnose(lab, job, after=36000)
    assert findings(report) == expected
    assert report["findings"][0]["confidence"] == "possible" if expected else noted(report, "idle")


@pytest.mark.parametrize("seed", range(20))
def test_any_tangle_of_waits_and_ends_gives_a_consistent_report(lab, seed):
    noise = random.Random(seed)
    job = warmed_up(6)
    comms = [job.world, *(job.comm(noise.sample(range(6), 3)) for _ in range(2))]
    names = ["all-reduce", "broadcast", "send", "receive"]
    for time in range(1, 25):
        rank = noise.randrange(6)
        comm = noise.choice([comm for comm in comms if rank in job.comms[comm - 1]])
        fields = {"thread": noise.randint(1, 2), "peer": noise.randrange(3)}
        state = noise.choice(["queued", "running", time + 0.1])
        event = noise.random()
        if event < 0.7:
            job.issue(rank, comm, noise.choice(names), time, state, stream=time % 2, **fields)
        elif event < 0.85:
            others = ["abort", "ncclCommDestroy", "ncclCommSplit"]
            job.enter(rank, noise.choice(names + others), time, comm=comm, **fields)
        elif event < 0.9:
            job.block(rank, "cuMemFreeHost", time, fields["thread"], noise.randrange(3))
        elif event < 0.95:
            job.add(rank, "async_error", time, comm=comm, result=noise.randint(1, 6))
        else:
            create(job, rank, time, 6, noise.random() < 0.5)
    job.die(noise.randrange(6), noise.choice([25, 600]), noise.choice([None, 6, 11]))
    report = diagnose(lab, job)
    assert report["verdict"] in ("failed", "inconclusive") and all(conditions(report))
    for finding in report["findings"]:
        assert not set(finding["culprits"]) & set(finding["victims"])
