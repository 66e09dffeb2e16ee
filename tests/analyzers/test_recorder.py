"""Flight Recorder dumps give the same diagnoses as traces."""

import os

import pytest
from harness import SOURCE, findings, noted, operations
from recorder import ENCODINGS, EPOCH, Dumps

REAL = SOURCE.parent / "shared/data/flight-recorder"
# The whole history, a ring that has wrapped, and the active entries alone.
EXTENTS = pytest.mark.parametrize("extent", [{}, {"keep": 7}, {"only_active": True}], ids=str)


def culprits(report):
    return sorted({rank for _, ranks in findings(report) for rank in ranks})


def absent_rank(rank=2):
    return Dumps(4).each(times=20).each(but=[rank], state="started", times=2)


@pytest.mark.sanitized
@pytest.mark.skipif(not REAL.exists(), reason="the real dumps are not on this machine")
@pytest.mark.parametrize("name", ["gpu_error_2nd", "lock_gil_1st"])
def test_real_dumps(lab, name):
    report = lab.report(REAL / name)
    assert (report["verdict"], culprits(report)) == ("failed", [9, 14]), report
    assert culprits(lab.report(*(REAL / name).glob("*[!67]"))) == [9, 14]
    assert culprits(lab.report(*(REAL / name).glob("*[!9]"))) == [14]


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding(lab, name):
    report = lab.report(absent_rank().write(lab.traces, name))
    assert findings(report) == [("never-issued", [2])]
    assert operations(report) == {0: 22, 1: 22, 2: 20, 3: 22}
    assert not any(noted(report, word) for word in ("spool", "CUPTI", "marks", "rotation"))


@EXTENTS
@pytest.mark.parametrize("name", ["trace_{}", "{}.json"])
def test_absent_rank(lab, extent, name):
    report = lab.report(absent_rank().write(lab.traces, name, **extent))
    assert findings(report) == [("never-issued", [2])] and operations(report)[2] == 20


@EXTENTS
@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"sizes": [255]}, "count-mismatch"),
        ({"dtype": "Half"}, "type-mismatch"),
        ({"title": "broadcast"}, "operation-mismatch"),
    ],
)
def test_mismatch(lab, extent, odd, cause):
    dumps = Dumps(4).each(times=20).each(but=[1], state="started")
    dumps.each(but=[0, 2, 3], state="started", **odd)
    report = lab.report(dumps.write(lab.traces, **extent))
    assert [ranks for _, ranks in findings(report)] == [[1]] and findings(report)[0][0] == cause


@EXTENTS
def test_rank_stuck_in_what_its_peers_completed(lab, extent):
    dumps = Dumps(4).each(times=20).each(but=[3], times=3).each(but=[3], state="started")
    dumps.each(but=[0, 1, 2], state="started", times=3)
    assert culprits(lab.report(dumps.write(lab.traces, **extent))) == [3]


def test_python_frames_are_call_sites_and_groups_keep_their_numbers(lab):
    dumps = Dumps(4)
    dumps.group("37", range(4))
    dumps.each(group="37", but=[1], state="started", line=41)
    dumps.each(group="37", but=[0, 2, 3], state="started", sizes=[1], line=57)
    finding = lab.report(dumps.write(lab.traces))["findings"][0]
    evidence = "\n".join(finding["evidence"])
    assert "train.py:41" in evidence and "train.py:57" in evidence and "c10d" not in evidence
    assert "communicator 37" in finding["summary"] and "0x0" not in evidence


def test_with_timing_a_kernel_that_never_started_is_told_apart(lab):
    dumps = Dumps(4, timing=True).each(times=5).each(but=[1], state="started")
    dumps.each(but=[0, 2, 3], state="scheduled")
    assert findings(lab.report(dumps.write(lab.traces))) == [("never-started", [1])]


def test_without_timing_it_is_nobodys_fault(lab):
    report = lab.report(Dumps(4).each(times=5).each(state="started").write(lab.traces))
    assert (report["verdict"], culprits(report)) == ("failed", [])
    assert noted(report, "TORCH_NCCL_ENABLE_TIMING")


def busy_job(steps=5):
    """Everything that may differ between the ranks of a healthy job does."""
    dumps = Dumps(4)
    for step in range(steps):
        for rank in dumps.ranks:
            me, after, before = rank.rank, (rank.rank + 1) % 4, (rank.rank - 1) % 4
            rank.issue("0", "all_reduce", [16, 16] if me else [256])
            rank.issue("0", "all_to_all", [100 + me, 8], output=[90 - me, 8])
            rank.issue("0", "scatter", [4 if me else 16])
            rank.issue("0", "_reduce_scatter_base", [64], output=[16])
            pieces = [("_broadcast_oop", [size]) for size in (1, 2, 3, 4)]
            rank.batch("0", pieces, closer="ALLGATHER_coalesced")
            ring = [(f"send {me}->{after}", [step + after + 1])]
            rank.batch("0", ring + [(f"recv {me}<-{before}", [step + me + 1])])
            if me < 2:
                rank.batch("0", [(("send 0->1", "recv 1<-0")[me], [step + 7])])
    return dumps


@pytest.mark.sanitized
@pytest.mark.parametrize("extent", [{"only_active": True}, *({"keep": n} for n in range(3, 16, 2))])
def test_healthy_job_is_silent_wherever_its_ring_begins(lab, extent):
    report = lab.report(busy_job().write(lab.traces, **extent))
    assert (report["verdict"], findings(report)) == ("healthy", []), report


def test_whole_history_counts_every_message(lab):
    report = lab.report(busy_job().write(lab.traces))
    assert (report["verdict"], operations(report)) == ("healthy", {0: 40, 1: 40, 2: 35, 3: 35})


@EXTENTS
def test_rank_that_never_sends_holds_up_a_pipeline(lab, extent):
    dumps = busy_job()
    dumps.ranks[2].issue("0", "recv 2<-1", state="started")
    dumps.ranks[3].batch("0", [("recv 3<-2", [8]), ("recv 3<-0", [8])], state="started")
    dumps.ranks[0].issue("0", "send 0->3", [8], state="started")
    assert culprits(lab.report(dumps.write(lab.traces, **extent))) == [1]


def test_batch_of_collectives_that_differs(lab):
    dumps = Dumps(4).each()
    for rank in dumps.ranks:
        pieces = [("_broadcast_oop", [5]), ("_broadcast_oop", [6 + (rank.rank == 3)])]
        rank.batch("0", pieces, "started", "ALLGATHER_coalesced")
    assert findings(lab.report(dumps.write(lab.traces))) == [("count-mismatch", [3])]


def test_older_pytorch_that_counts_batches_of_messages_as_collectives(lab):
    dumps = Dumps(3).each()
    for rank, title in zip(dumps.ranks, ("send 0->1", "recv 1<-0"), strict=False):
        rank.batch("0", [(title, [8])], counter="collective")
    dumps.each("broadcast").each(sizes=[3])
    assert findings(lab.report(dumps.write(lab.traces))) == []


@pytest.mark.parametrize("extent", [{"keep": 7}, {"only_active": True}], ids=str)
@pytest.mark.parametrize("names", [("1", "2", "10"), ("f3a9", "07bc", "9e1d")], ids=str)
def test_status_is_tied_to_its_group_without_an_entry(lab, extent, names):
    dumps = Dumps(4)
    for name, members in zip(names, ([0, 1], [2, 3], [1, 2, 3]), strict=True):
        dumps.group(name, members)
        dumps.each(group=name, times=3)
    dumps.each(times=20).each(group=names[2], but=[3], state="started")
    assert culprits(lab.report(dumps.write(lab.traces, **extent))) == [3]


def test_rank_whose_progress_is_unknown_is_not_blamed(lab):
    dumps = Dumps(4).each(times=5).each(but=[0]).each(but=[1, 2, 3], state="started")
    dumps.write(lab.traces, change=lambda dump: dump | {"pg_status": {}}, only_active=True)
    report = lab.report()
    assert (report["verdict"], findings(report)) == ("inconclusive", [])


def test_missing_dumps(lab):
    absent_rank().write(lab.traces)
    (lab.traces / "trace_3").rename(lab.folder / "trace_3")
    report = lab.report()
    assert culprits(report) == [2] and noted(report, "no dump for rank 3.")
    (lab.traces / "trace_2").unlink()
    report = lab.report(lab.traces, lab.folder / "trace_3")
    assert (report["verdict"], findings(report)) == ("inconclusive", [])
    assert noted(report, "no dump for rank 2.")


def test_snapshot_of_a_running_job_is_no_hang(lab):
    dumps = absent_rank()
    dumps.ranks[0].entries[19]["retired"] = False
    assert findings(lab.report(dumps.write(lab.traces))) == []
    for path in absent_rank().write(lab.traces).iterdir():
        os.utime(path, ns=(EPOCH, EPOCH + 10**8))
    assert findings(lab.report()) == []


def test_dump_left_by_an_earlier_run_is_not_used(lab):
    dumps = absent_rank()
    for entry in dumps.ranks[2].entries:
        entry["time_created_ns"] = entry["time_discovered_completed_ns"] = EPOCH - 86400 * 10**9
    report = lab.report(dumps.write(lab.traces))
    assert findings(report) == [] and noted(report, "trace_2 is left out")


def test_folders_of_hosts_and_of_attempts(lab):
    absent_rank(1).write(lab.traces / "first/host0")
    (lab.traces / "first/host1").mkdir()
    for name in ("trace_2", "trace_3"):
        (lab.traces / "first/host0" / name).rename(lab.traces / "first/host1" / name)
    absent_rank(2).write(lab.traces / "second")
    absent_rank(2).write(lab.traces / "second", "trace_{}.copy")
    (lab.traces / "second/config_1.json").write_text('{"layers": 3}')
    reports = [lab.report(lab.traces, "--job", job) for job in (0, 1)]
    assert sorted(map(culprits, reports)) == [[1], [2]]
    assert all(len(report["other_jobs"]) == 1 and not noted(report, "/") for report in reports)


def test_rank_comes_from_the_groups_where_the_name_lacks_it(lab):
    dumps = absent_rank()
    for name, members in enumerate(([0, 1], [2, 3], [0, 2], [1, 3]), 1):
        dumps.group(str(name), members)
    assert culprits(lab.report(dumps.write(lab.traces, "pid_77{}"))) == [2]


def test_dump_prints_the_records(lab):
    calls = lab.events("call", absent_rank().write(lab.traces) / "trace_2")
    assert [(call["name"], call["number"], call["count"]) for call in calls] == [
        ("all-reduce", number, 256) for number in range(1, 21)
    ]
