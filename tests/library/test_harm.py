"""The job does what it would do untraced."""

import pytest
from harness import PROGRAMS, findings, operations

HABITS = PROGRAMS / "habits"


def same_as_untraced(lab, *steps):
    untraced, traced = lab.run(HABITS, *steps), lab.trace(HABITS, *steps, timeout=30)
    assert (traced.returncode, traced.stdout, traced.stderr) == (
        untraced.returncode,
        untraced.stdout,
        "",
    )
    return traced


@pytest.mark.sanitized
def test_fork_whose_child_leaves_nccl_alone(lab):
    assert same_as_untraced(lab, "start", "call=2", "fork", "join", "call=3").returncode == 0
    assert len(lab.events("process")) == len(lab.events("end")) == 1
    assert operations(lab.report()) == {0: 5}


def test_fork_whose_child_is_a_rank(lab):
    assert same_as_untraced(lab, "id", "fork", "start", "call=4", "join").returncode == 0
    assert len(lab.events("process")) == 2
    report = lab.report()
    assert (operations(report), report["other_jobs"]) == ({0: 4}, [])


@pytest.mark.sanitized
def test_exec(lab):
    same_as_untraced(lab, "start", "call=2", "destroy", f"exec={HABITS}", "start", "call=3")
    assert len(lab.calls("ncclAllReduce")) == 5 and findings(lab.report()) == []


def test_closefrom(lab):
    assert lab.trace(HABITS, "start", "closefrom").returncode == 0
    assert (lab.folder / "job-file").read_text() == "x" * 300
    rank = lab.report()["ranks"][0]
    assert (rank["operations"], rank["dropped"]) == (300, 0)


@pytest.mark.parametrize("step", ["exit-in-thread=7", "_exit=7"])
@pytest.mark.sanitized
def test_exit_status(lab, step):
    assert same_as_untraced(lab, "start", "launch=3", "sync", step).returncode == 7
    rank = lab.report()["ranks"][0]
    assert (rank["operations"], rank["state"], rank["exit_status"]) == (6, "exited", 7)


def test_process_ends_with_its_last_thread(lab):
    assert same_as_untraced(lab, "id", "end-main-thread").returncode == 0
    assert [end["how"] for end in lab.events("end")] == [1]


def test_signal_handlers_and_delivery(lab):
    assert same_as_untraced(lab, "id", "sleep=50", "signals").returncode == 0


@pytest.mark.sanitized
def test_errno_and_results(lab):
    assert same_as_untraced(lab, "errno").returncode == 0


@pytest.mark.sanitized
def test_changing_directory_keeps_one_trace_directory(lab):
    steps = ["chdir=a", "start", "call=1", "chdir=b", f"exec={HABITS}", "start", "call=1"]
    lab.run(HABITS, *steps, env=lab.preloaded(LAGGARD_DIR=None))
    assert [path.parent for path in lab.folder.rglob("laggard-traces")] == [lab.folder]
    assert len(lab.events("process", lab.folder / "laggard-traces")) == 2


def test_small_file_size_limit_kills_nothing(lab):
    done = lab.trace("prlimit", "--fsize=512", HABITS, "id", "sleep=300")
    assert (
        done.returncode == 0 and "no usable spool" in done.stderr and "cannot write" in done.stderr
    )


def test_host_memory_is_bounded_and_flat(lab):
    def resident_mib(run):
        work = [
            "launch=30000",
            "replay=20000",
            "recapture=3000",
            "call=1000000",
            "sync",
            "status=VmRSS",
        ]
        done = run(HABITS, "start", "capture=1", "threads=50", *work, *work, *work)
        return [int(line.split()[1]) / 1024 for line in done.stdout.splitlines()]

    untraced, traced = resident_mib(lab.run), resident_mib(lab.trace)
    own = [with_it - without for with_it, without in zip(traced, untraced, strict=True)]
    print(f"Laggard's own MiB, after each round: {own}")
    assert max(own) <= 32 and own[2] - own[1] <= 2, own
