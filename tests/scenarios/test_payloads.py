"""Payload checks, eager and in graphs."""

import re

import pytest
from buffer_jobs import FOLDER, REGISTER, command, newest_nccl, verdicts
from harness import ON_GPU, noted

STEPS = 12
# In each step: all-reduce, all-gather, all-to-all, broadcast and four messages.
COMPARABLE = 8 * STEPS
pytestmark = newest_nccl


def run(lab, scenario, nccl, period=1, spoil=None, **more):
    env = nccl | {"LAGGARD_PAYLOAD": period, "SPOIL": spoil} | more
    if spoil:
        env["LD_PRELOAD"] = f"{FOLDER / 'spoiler.so'}:{nccl.get('LD_PRELOAD', '')}"
    done = lab.trace(*command(scenario), env=env)
    assert done.returncode == 0, done.stderr
    return lab.report()


def compared(report):
    return int(re.search(r"(\d+) were compared", " ".join(report["notes"]))[1])


@pytest.mark.parametrize("scenario", ["traffic", "traffic-nonblocking", "graph-traffic"])
@pytest.mark.sanitized
def test_sound_traffic_is_compared_and_raises_nothing(lab, nccl, scenario):
    report = run(lab, scenario, nccl)
    assert verdicts(report) == [], report
    assert compared(report) == COMPARABLE and not noted(report, "could not be run")


@pytest.mark.parametrize("scenario", ["traffic", "graph-traffic"])
def test_ranks_sample_the_same_operations(lab, nccl, scenario):
    report = run(lab, scenario, nccl, period=3)
    assert COMPARABLE / 6 <= compared(report) <= COMPARABLE / 2, report


@pytest.mark.skipif(not ON_GPU, reason="the stand-in has no gather or scatter")
def test_gather_and_scatter(lab, nccl):
    report = run(lab, "rooted", nccl)
    assert (verdicts(report), compared(report)) == ([], 2), report


def test_no_call_waits_for_its_checks(lab, nccl):
    assert compared(run(lab, "held-up", nccl)) == 2 * 8


def test_checks_are_off_by_default(lab, nccl):
    report = run(lab, "graph-traffic", nccl, period=None)
    assert not noted(report, "Payload") and lab.events("checksum") == []


def test_checks_that_cannot_run_are_counted(lab, nccl):
    assert noted(run(lab, "traffic", nccl, LAGGARD_GPU="off"), "scans could not be run")


@pytest.mark.parametrize("scenario", ["traffic", "graph-traffic"])
@pytest.mark.parametrize(
    ("function", "operation"),
    [
        ("ncclAllReduce", "all-reduce 2"),
        ("ncclAllGather", "all-gather 3"),
        ("ncclAlltoAll", "all-to-all 4"),
        ("ncclBroadcast", "broadcast 5"),
    ],
)
def test_wrong_word_names_operation_and_rank(lab, nccl, scenario, function, operation):
    report = run(lab, scenario, nccl, spoil=function)
    assert verdicts(report)[0] == ("corrupt-payload", "undetermined", [2]), report
    assert f"{operation} on communicator 1" in report["findings"][0]["summary"]


@pytest.mark.parametrize("scenario", ["nan", "graph-nan"])
def test_nan_is_traced_to_where_it_entered(lab, nccl, scenario):
    report = run(lab, scenario, nccl)
    assert verdicts(report)[0] == ("nan-payload", "undetermined", [2]), report
    assert "input of reduce-scatter 19 " in report["findings"][0]["summary"]


def test_nans_and_infinities_of_each_type_are_counted(lab, nccl):
    run(lab, "special-values", nccl)
    sums = lab.events("checksum")
    expected = [(3, 2)] * 5 + [(3, 0), (0, 0)]
    for process in {event["process"] for event in sums}:
        own = {e["check"]: (e["nans"], e["infinities"]) for e in sums if e["process"] == process}
        assert list(own.values()) == expected
    assert len(sums) == 3 * len(expected)


def test_checks_confirm_a_stale_registration(lab, nccl):
    report = run(lab, "stale", nccl | REGISTER)
    assert verdicts(report) == [("stale-registration", "nccl", []), ("corrupt-payload", "nccl", [])]
    assert report["findings"][0]["confidence"] == "certain"
    assert "payload checks confirm" in report["findings"][0]["evidence"][-1]
