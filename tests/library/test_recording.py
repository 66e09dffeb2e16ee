"""What a trace holds, and what survives a kill."""

import shutil
import signal
import socket
from collections import Counter

import pytest
from harness import JOB, LAGGARD, PROGRAMS, findings, issued, noted, operations

HABITS = PROGRAMS / "habits"


@pytest.mark.sanitized
def test_call_has_its_arguments_result_and_site(lab):
    lab.trace(JOB, "--ranks", 2, "--steps", 3, "--pattern", "mixed", "--fault-rank", 1)
    events = lab.events()
    returns = {(e["process"], e["id"]): e for e in events if e["type"] == "result"}
    calls = [e for e in events if e["type"] == "call"]
    assert all(returns[c["process"], c["id"]]["time"] >= c["time"] for c in calls)
    assert Counter(r["result"] for r in returns.values())[4] == 1  # the one invalid call

    call = next(c for c in calls if c["name"] == "ncclAllReduce")
    assert (call["count"], call["datatype"], call["reduction"], call["number"]) == (256, 7, 0, 1)
    own = [e for e in events if e["process"] == call["process"]]
    site = next(e for e in own if e["type"] == "site" and e["id"] == call["site"])
    assert int(site["text"].split()[0], 16) == int(call["caller"], 16) and not call["inferred"]
    holders = [
        e["text"].split(" ")
        for e in own
        if e["type"] == "module"
        and int(e["start"], 16) <= int(call["caller"], 16) < int(e["end"], 16)
    ]
    assert [(len(build_id) >= 16, path) for build_id, path in holders] == [(True, str(JOB))]

    register = next(c for c in own if c.get("name") == "ncclCommRegister")
    deregister = next(c for c in own if c.get("name") == "ncclCommDeregister")
    assert returns[call["process"], register["id"]]["output"] == deregister["receive"] != "0x0"


def test_ranks_have_their_place_versions_and_settings(lab):
    lab.trace(JOB, "--steps", 2, env={"NCCL_ALGO": "Ring"})
    report = lab.report()
    assert {rank["host"] for rank in report["ranks"]} == {socket.gethostname()}
    for field in ("uuid", "bus_id"):
        assert len({rank["gpu"][field] for rank in report["ranks"]}) == 4
    job = report["job"]
    assert job["rank_numbering"] == "launcher"
    assert job["versions"]["nccl"] == "2.28.9" and "cuda-driver" in job["versions"]
    assert job["settings"]["NCCL_ALGO"] == "Ring"


def test_only_listed_variables_are_recorded(lab):
    env = {
        "AWS_SECRET": "hush1",
        "NCCL_NET_TOKEN": "hush2",
        "NCCL_IB_PKEY": "7",
        "SLURM_JOB_ID": "42",
    }
    lab.trace(HABITS, "start", "getenv=hush3", env=env)
    dump = lab.run(LAGGARD, "dump", lab.traces).stdout
    assert "hush" not in dump and "NCCL_IB_PKEY=7" in dump and "SLURM_JOB_ID=42" in dump


def test_process_that_never_calls_nccl_leaves_no_mark(lab):
    done = lab.trace(HABITS, "sleep=300", "status=Threads")
    assert done.stdout.split() == ["Threads:", "1"]
    assert not lab.traces.exists() and not list(lab.spool.iterdir())


def test_without_a_driver_calls_are_recorded_and_the_report_says_so(lab):
    (lab.folder / "libnccl.so.2").symlink_to(lab.env["LD_LIBRARY_PATH"] + "/libnccl.so.2")
    script = "import ctypes as c; n = c.CDLL('libnccl.so.2'); m = c.c_void_p(); d = c.c_float()\n"
    script += "assert n.ncclCommInitAll(c.byref(m), 1, None) == 0\n"
    script += "assert n.ncclAllReduce(c.byref(d), c.byref(d), c.c_size_t(1), 7, 0, m, None) == 0"
    done = lab.trace(
        "python3", "-c", script, env={"STANDIN_NO_DRIVER": 1, "LD_LIBRARY_PATH": lab.folder}
    )
    assert done.returncode == 0, done.stderr
    report = lab.report()
    assert operations(report) == {0: 1} and noted(report, "no CUDA driver")


@pytest.mark.parametrize("before", [[], ["call=500", "sleep=400"]])
@pytest.mark.sanitized
def test_every_call_is_readable_after_sigkill(lab, before):
    done = lab.run(HABITS, "start", *before, "call=1000", "kill", env=lab.preloaded())
    assert done.returncode == -signal.SIGKILL
    expected = list(range(1, 1501 if before else 1001))
    assert [call["number"] for call in lab.calls("ncclAllReduce")] == expected

    assert "1 dead process" in lab.run(LAGGARD, "collect", lab.traces).stdout
    assert lab.spool_files() == []
    assert [call["number"] for call in lab.calls("ncclAllReduce")] == expected
    assert lab.report()["ranks"][0]["state"] == "vanished"


def test_run_salvages_an_earlier_jobs_rings_too(lab):
    lab.run(HABITS, "start", "sleep=300", "call=5", "kill", env=lab.preloaded())
    lab.run(LAGGARD, "run", "-o", "elsewhere", "--", "true")
    assert lab.spool_files() == [] and len(lab.calls("ncclAllReduce")) == 5


def test_running_job_is_read_to_the_moment_and_not_salvaged(lab):
    job = lab.start(HABITS, "start", "call=7", "getenv=A", "sleep=60000", env=lab.preloaded())
    job.stdout.readline()
    assert "0 dead processes" in lab.run(LAGGARD, "collect", lab.traces).stdout
    report = lab.report()
    assert operations(report) == {0: 7} and report["ranks"][0]["state"] == "running"


def test_with_the_spool_lost_a_death_shows_only_as_silence(lab):
    lab.run(JOB, "--steps", 200, "--fault", "kill", "--fault-step", 150, env=lab.preloaded())
    assert findings(lab.report()) == [("killed", [2])]
    shutil.rmtree(lab.spool_files()[0].parent)
    report = lab.report()
    # The survivors' last seconds are lost too, so they may not be seen to outlive it for long.
    outcome = report["verdict"], findings(report)
    assert outcome in [("failed", [("fell-silent", [2])]), ("inconclusive", [])]
    assert noted(report, "the trace has no end")


def test_with_the_spool_lost_a_later_heartbeat_still_proves_absence(lab):
    lab.run(JOB, "--fault", "stop", "--patience-ms", 4500, env=lab.preloaded())
    shutil.rmtree(lab.spool_files()[0].parent)
    assert findings(lab.report()) == [("never-issued", [2])]


def test_leftover_spools_are_bounded(lab):
    for _ in range(20):
        lab.run(HABITS, "id", "kill", env=lab.preloaded())
    assert len(lab.spool_files()) == 17


def test_attempts_never_mix(lab):
    first = lab.trace(JOB, "--steps", 5, "--fault", "wrong-reduction", "--fault-step", 1)
    files = set(lab.segments())
    second = lab.trace(JOB, "--steps", 9)
    report = lab.report()
    assert files < set(lab.segments()) and len(report["other_jobs"]) == 1
    assert (operations(report), findings(report)) == (issued(second.stdout), [])
    older = lab.report("--job", 1, lab.traces)
    assert operations(older) == issued(first.stdout) and older["verdict"] == "failed"


def test_equal_pids_in_different_containers_do_not_overwrite(lab):
    container = ["unshare", "--user", "--map-current-user", "--pid", "--fork"]
    if lab.run(*container, "true").returncode != 0:
        pytest.skip("the kernel refuses a pid namespace")
    for calls in (3, 4):
        lab.trace(*container, HABITS, "start", f"call={calls}")
    assert [process["pid"] for process in lab.events("process")] == [1, 1]
    assert [operations(lab.report("--job", job, lab.traces)) for job in (0, 1)] == [{0: 4}, {0: 3}]
