"""Every way of reaching NCCL is traced, and look-ups give what they give untraced."""

import sys
from collections import Counter

import pytest
from harness import JOB, PROGRAMS, SOURCE, findings, noted, operations


def command(way):
    return [sys.executable, SOURCE / "tests/programs/callers.py", way, PROGRAMS]


def names_called(lab, way):
    done = lab.trace(*command(way))
    assert done.returncode == 0 and not done.stderr, done.stderr
    return Counter(call["name"] for call in lab.events("call"))


def test_linked_under_rtld_local_and_nccl_calling_itself(lab):
    names = names_called(lab, "local")
    assert (names["ncclSend"], names["ncclBcast"], names["ncclCommWindowRegister"]) == (1, 1, 1)
    assert (names["ncclBroadcast"], names["ncclCommRegister"]) == (0, 0)
    assert operations(lab.report()) == {0: 3}


@pytest.mark.parametrize(("way", "count"), [("handle", 1), ("default_first", 1), ("workers", 2)])
def test_looked_up_at_run_time(lab, way, count):
    assert names_called(lab, way)["ncclAllReduce"] == count
    assert len(lab.events("process")) == 1


@pytest.mark.parametrize(("way", "count"), [("two_linked_copies", 12), ("two_handles", 4)])
def test_two_copies_each_get_their_own_calls(lab, way, count):
    names_called(lab, way)
    report = lab.report()
    assert operations(report) == {0: count}
    assert report["job"]["versions"]["nccl"] == "2.28.9, 2.27.3"


@pytest.mark.parametrize("env", [{}, {"LAGGARD_DISABLE": "1"}])
def test_dlsym_finds_exactly_what_it_finds_untraced(lab, env):
    untraced = lab.run(*command("lookups")).stdout
    assert "ncclAllReduce" in untraced and "ncclGather" not in untraced
    assert lab.trace(*command("lookups"), env=env).stdout == untraced


@pytest.mark.sanitized
def test_more_threads_than_rings(lab):
    assert lab.trace(PROGRAMS / "habits", "threads=60", "threads=60").returncode == 0
    rank = lab.report()["ranks"][0]
    assert (rank["operations"], rank["dropped"]) == (120 * 10, 0)
    assert rank["kernels"]["timed_by_marks"] == 120 * 5


@pytest.mark.parametrize("pattern", ["allreduce", "graph"])
@pytest.mark.sanitized
def test_static_nccl_gets_policy_and_kernels(lab, pattern):
    assert lab.trace(f"{JOB}-static", "--pattern", pattern).returncode == 0
    report = lab.report()
    assert (report["verdict"], findings(report)) == ("inconclusive", [])
    assert noted(report, "linked statically")
    assert report["job"]["settings"]["NCCL_GRAPH_REGISTER"] == "0"
    kernels = {"allreduce": 40, "graph": 89}[pattern]
    assert [rank["kernels"]["timed_by_marks"] for rank in report["ranks"]] == [kernels] * 4
