"""What to do about a slow job."""

import re

import pytest
from harness import LAGGARD, noted
from training import Training, data_parallel, step_time, two_pipelines
from watching import Playback, Watch


def one_slow(factor, steps=30, first=0, end=10**9):
    return data_parallel(
        steps, lambda rank, step: 0.05 * (factor if rank == 2 and first <= step < end else 1)
    )


def ladder(report):
    return {rung["step"]: rung for rung in report["findings"][0]["advice"]}


@pytest.mark.parametrize(
    ("factor", "end", "tier"),
    [
        (1.07, 60, "watch"),
        (1.14, 60, "replace-at-checkpoint"),
        (1.3, 60, "replace-now"),
        (1.3, 30, "watch"),
    ],
)
def test_tiers(lab, factor, end, tier):
    assert one_slow(factor, 60, end=end).report(lab)["findings"][0]["tier"] == tier


def test_a_slow_rank_that_holds_nobody_up_is_only_watched(lab):
    report = two_pipelines(20, lambda rank: [0.0026, 0.002, 0.02, 0.02, 0.02, 0.02][rank]).report(
        lab
    )
    assert not any(finding["culprits"] for finding in report["findings"])
    assert noted(report, "keep watching")


@pytest.mark.parametrize(
    ("costs", "expected"), [((2, 9), "wait"), ((1, 9), "rebalance"), ((1, 1.3), "restart")]
)
def test_a_remedy_is_due_once_its_cost_has_been_lost(lab, costs, expected):
    options = ("--rebalance-cost", str(costs[0]), "--restart-cost", str(costs[1]))
    rungs = ladder(one_slow(2).report(lab, *options))  # 1.45 s are lost
    assert [name for name, rung in rungs.items() if rung["recommended"]] == [expected]


@pytest.mark.sanitized
def test_the_split_is_the_best_and_gives_its_gain(lab):
    def job(first):
        return two_pipelines(12, lambda rank: 0.02 if rank == 2 else 0.01, 3, [first, 16 - first])

    times = {first: step_time(job(first), 12) for first in range(3, 9)}
    best = min(times, key=times.get)
    rung = ladder(job(8).report(lab, "--micro-batches", "16"))["rebalance"]
    assert rung["split"] == [
        {"ranks": [0, 2, 4], "micro_batches": best},
        {"ranks": [1, 3, 5], "micro_batches": 16 - best},
    ]
    assert rung["gain"] == pytest.approx(times[8] / times[best], rel=0.03)


@pytest.mark.parametrize("total", [4, 5, 31, 1000])
def test_every_micro_batch_is_given_out(lab, total):
    split = ladder(one_slow(3).report(lab, "--micro-batches", str(total)))["rebalance"]["split"]
    counts = [share["micro_batches"] for share in split]
    assert sum(counts) == total and min(counts) == counts[2] >= 1


def test_stragglers_in_two_stages_are_to_be_gathered(lab):
    def job(slow):
        return two_pipelines(12, lambda rank: 0.02 if rank in slow else 0.01)

    rung = ladder(job((0, 4)).report(lab))["rearrange"]
    assert "ranks 0, 4 in one pipeline stage" in rung["text"]
    assert rung["gain"] == pytest.approx(
        step_time(job((0, 4)), 12) / step_time(job((0, 1)), 12), rel=0.03
    )


def test_a_slow_link_is_to_be_taken_off_the_data_parallel_path(lab):
    job = Training(4)
    pairs = [job.comm([0, 1]), job.comm([2, 3])]
    for _ in range(12):
        job.pipeline([0, 2], lambda rank: 0.01)
        job.pipeline([1, 3], lambda rank: 0.01)
        job.reduce(pairs[0], 0.03)
        job.reduce(pairs[1], 0.005)
    assert "link between ranks 0-1 off the data" in ladder(job.report(lab))["rearrange"]["text"]


def test_text_report(lab):
    one_slow(1.5, first=10).report(lab)
    text = lab.run(LAGGARD, "report", "--micro-batches", "32", lab.traces).stdout
    opening = (
        r"SLOW  4 ranks, 4 hosts, 30 steps; 1.4\dx slower than it could be, since step 10 \(22:13:2"
    )
    assert re.match(opening, text) and "give 6 micro-batches to rank 2;" in text, text


@pytest.mark.parametrize("command", ["report", "watch"])
@pytest.mark.parametrize(
    "option", ["--micro-batches=-1", "--restart-cost=nan", "--rearrange-cost=-1"]
)
def test_bad_options_are_refused(lab, command, option):
    done = lab.run(LAGGARD, command, option, lab.folder)
    assert done.returncode == 2 and re.search("negative|seconds", done.stderr)


def test_watch_tells_of_an_onset_within_ten_steps(lab):
    job = one_slow(1.15, steps=50, first=40)
    now = max(job.now.values())
    for rank in job.ranks:  # records enough to fill a frame, with no further step
        for beat in range(2000):
            job.add(rank, "cursor", now + beat * 1e-3)
    playback = Playback(job.end(now + 2).write(lab.folder / "whole"), lab.traces)
    watch = Watch(lab, "--interval", "0.02", "--micro-batches", "64")
    playback.play(until=job.nanos(now + 1.5))
    finding = watch.expect("finding", cause="slow-gpu", culprits=[2], since_step=40)
    assert [share["micro_batches"] for share in finding["advice"][1]["split"]][2] < 16
    playback.play()
    assert watch.finish()["verdict"] == "slow"
