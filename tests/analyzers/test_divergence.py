"""Finding where ranks' call sequences first part, on synthetic traces."""

import random

import pytest
from harness import findings
from synthetic import StagedJob
from test_failures import diagnose, said

pytestmark = pytest.mark.sanitized

STEP = [("all-reduce", {}), ("all-gather", {}), ("reduce-scatter", {})]


def run(job, program_of, comm=1, team_of=lambda rank: 0):
    """Every operation completes until the programs differ; the first that differs hangs."""
    programs = {rank: program_of(rank) for rank in job.ranks}
    for rank, program in programs.items():
        peers = [other for peer, other in programs.items() if team_of(peer) == team_of(rank)]
        state = None
        for place, (name, fields) in enumerate(program):
            kinds = {
                (p[place][0], p[place][1].get("count")) if place < len(p) else None for p in peers
            }
            state = "queued" if state else "running" if len(kinds) > 1 else None
            time = 1 + place / 100
            job.issue(rank, comm, name, time, state or time + 0.005, **fields)
    return job


def with_odd_rank(usual, odd):
    return run(StagedJob(4), lambda rank: odd if rank == 2 else usual)


@pytest.mark.parametrize("seed", range(8))
def test_random_edit_is_named_with_its_length(lab, seed):
    noise = random.Random(seed)
    usual = [("all-reduce", {"count": count}) for count in noise.sample(range(1, 999), 12)] * 4
    at, length, skips = noise.randrange(13, 30), noise.randint(1, 4), seed % 2
    extra = [("all-gather", {"count": 1000 + n}) for n in range(length)]
    odd = usual[:at] + (usual[at + length :] if skips else extra + usual[at:])
    report = diagnose(lab, with_odd_rank(usual, odd))
    assert findings(report) == [("skipped-operation" if skips else "extra-operation", [2])]
    assert (f"skipped {length}" if skips else f"issued {length} extra") in said(report)
    assert f"all-reduce {at + 1} on" in said(report)


def test_skip_is_seen_even_if_every_host_blocks_at_once(lab):
    report = diagnose(lab, with_odd_rank(STEP * 3 + STEP[:1], STEP * 3 + STEP[1:2]))
    assert findings(report) == [("skipped-operation", [2])]


@pytest.mark.parametrize("blocks", [False, True])
def test_one_more_step_shows_both_sites(lab, blocks):
    gradient, last = ("all-reduce", {"site": 1}), ("all-reduce", {"count": 1, "site": 2})
    odd = [gradient] * 101 + ([] if blocks else [last])
    report = diagnose(lab, with_odd_rank([gradient] * 100 + [last], odd))
    assert findings(report) == [("extra-operation", [2])]
    assert "0x1000" in said(report) and "0x2000" in said(report)


def test_one_more_step_at_the_very_end_blames_the_one_that_waits(lab):
    job = with_odd_rank(STEP * 3, STEP * 4).end(2, [0, 1, 3])
    assert findings(diagnose(lab, job)) == [("extra-operation", [2])]


def test_skipped_step_that_shows_much_later_gets_an_interval(lab):
    warm_up = [("broadcast", {"count": count}) for count in range(1, 6)]
    larger = [(name, {"count": 512}) for name, _ in STEP] * 2
    job = with_odd_rank(warm_up + STEP * 20 + larger, warm_up + STEP * 19 + larger)
    report = diagnose(lab, job)
    assert findings(report) == [("skipped-operation", [2])] and "skipped 3" in said(report)
    assert "between operations 6 and 63" in said(report)


@pytest.mark.parametrize(
    ("sign", "words"),
    [
        (lambda n: {"send": 0x7000 + 0x1000 * (n % 4)}, "had skipped 1 operation by all-reduce 18"),
        (lambda n: {"site": 1 + (n % 4 > 1)}, "was out of step by all-reduce 18"),
    ],
)
def test_skip_among_like_operations_is_placed_by_buffer_or_site(lab, sign, words):
    usual = [("all-reduce", sign(n)) for n in range(40)] + [("all-gather", {})]
    report = diagnose(lab, with_odd_rank(usual, usual[:17] + usual[18:]))
    assert findings(report) == [("skipped-operation", [2])] and words in said(report)


def test_skip_among_like_operations_is_placed_by_the_steps_other_calls(lab):
    job = StagedJob(4)
    own = [job.comm([rank]) for rank in job.ranks]
    for rank in job.ranks:
        for events in job.events[rank]:
            if events["type"] == "comm" and events["id"] == own[rank]:
                events["id"] = 2
        time = 1
        for step in range(10):
            for _ in range(2 if (rank, step) == (2, 4) else 3):
                job.issue(rank, 1, "all-reduce", time := time + 0.01, time + 0.001)
            job.issue(rank, 2, "broadcast", time := time + 0.01, time + 0.001)
        job.issue(rank, 1, "all-gather", time + 0.01, "running")
    report = diagnose(lab, job)
    assert findings(report)[0][1] == [2] and "skipped 1 operation at broadcast 5" in said(report)


def test_wrong_count_that_completes_is_no_shift(lab):
    job = StagedJob(4)
    for step in range(9):
        for rank in job.ranks:
            count = 409598 if (rank, step) == (2, 4) else 409600
            job.issue(
                rank,
                1,
                "all-reduce",
                1 + step,
                1.1 + step,
                count=count,
                reduction=2 * ((rank, step) == (0, 7)),
            )
    report = diagnose(lab, job.end(11))
    assert findings(report) == [("count-mismatch", [2]), ("reduction-mismatch", [0])]
    assert "completed all the same" in said(report)


def test_equal_camps_are_shown_and_nobody_is_blamed(lab):
    job = run(StagedJob(8), lambda rank: [*STEP, ("all-reduce", {"count": 1 + rank // 4})])
    report = diagnose(lab, job)
    assert findings(report) == [("count-mismatch", [])]
    assert "ranks 0-3: all-reduce of 1 " in said(report) and "ranks 4-7: " in said(report)


@pytest.mark.parametrize(("sizes_vary", "culprits"), [(False, [3]), (True, [])])
def test_other_pairs_that_run_the_same_code_settle_a_tie(lab, sizes_vary, culprits):
    job = StagedJob(6)
    for rank in job.ranks:
        job.add(rank, "comm", 0, id=2, key=10 + rank // 2, rank=rank % 2, size=2, ready=1)

    def program(rank):
        count = 9 if rank == 3 else 7 if sizes_vary and rank > 3 else 8
        return [*STEP, ("all-reduce", {"count": count})]

    report = diagnose(lab, run(job, program, comm=2, team_of=lambda rank: rank // 2))
    assert findings(report) == [("count-mismatch", culprits)]
