"""Native symbols, and the snapshot of threads at a stall."""

import os
import random
import re
import shutil

import pytest
from harness import JOB, LAGGARD, PROGRAMS
from stacks import (
    CALLED_LAST,
    CALLS_NCCL,
    MAIN,
    TROUBLES,
    TROUBLES_SOURCE,
    evidence,
    line_of,
    sites,
    wait_for_events,
)
from synthetic import Job, write_events

SYMBOLISED = (
    f"inlined_reduce ({line_of(TROUBLES_SOURCE, 'reduces')})"
    f" < trainer::Model::step ({line_of(TROUBLES_SOURCE, 'steps')}) < take_step (troubles.c:"
)
BARE = re.compile(r"job\+0x[0-9a-f]+ < job\+0x")


@pytest.fixture
def program(lab):
    """A copy of the test program, which has been traced."""
    path = lab.folder / "job"
    shutil.copy(TROUBLES, path)
    assert lab.trace(path, "start", "reduce").returncode == 0
    return path


def words(lab, **env):
    return sites(lab, env=env)[0].words


@pytest.mark.sanitized
def test_site_has_function_file_and_line(lab, program):
    assert words(lab).startswith(SYMBOLISED)


def test_less_is_shown_as_the_file_loses_its_symbols(lab, program):
    lab.run("strip", "--strip-debug", program)
    assert words(lab).startswith("trainer::Model::step (job) < ")
    lab.run("strip", program)
    assert BARE.match(words(lab))


@pytest.mark.parametrize("place", [".build-id/{head}/{tail}.debug", "job.debug", "job", "{path}"])
def test_symbols_are_found_in_a_named_folder(lab, program, place):
    (module,) = (m["text"] for m in lab.events("module") if m["text"].endswith("/job"))
    build_id = module.split()[0]
    name = place.format(head=build_id[:2], tail=build_id[2:], path=program)
    target = lab.folder / f"symbols/{name}"
    target.parent.mkdir(parents=True)
    lab.run("objcopy", "--only-keep-debug", program, target)
    lab.run("strip", program)
    assert words(lab, LAGGARD_SYMBOLS=f"absent::{lab.folder}/symbols").startswith(SYMBOLISED)


@pytest.mark.parametrize(
    "replace",
    [
        lambda path: None,
        lambda path: shutil.copy(PROGRAMS / "habits", path),
        lambda path: path.write_text("not a program" * 100),
        lambda path: path.symlink_to("/dev/zero"),
        os.mkfifo,
        os.mkdir,
    ],
    ids=["missing", "other-build", "text", "device", "fifo", "folder"],
)
def test_only_a_file_with_the_build_id_is_used(lab, program, replace):
    program.unlink()
    replace(program)
    assert BARE.match(words(lab))


@pytest.mark.sanitized
def test_stall_shows_each_blocked_thread(lab):
    lab.start_traced(TROUBLES, "start", "reduce", "threads=300", "load")
    (snapshot, *_) = wait_for_events(lab, "snapshot")
    tasks = wait_for_events(lab, "task", lambda tasks: len(tasks) >= 300)
    assert snapshot["time"] - snapshot["since"] >= 1e9
    assert tasks[0]["roles"] == MAIN | CALLS_NCCL | CALLED_LAST
    text = lab.run(LAGGARD, "stacks", lab.traces).stdout
    assert "which calls NCCL, was asleep in pause" in text and "laggard-" not in text
    own = re.findall(r"(\w+) \(troubles\.c:", text)
    assert own == ["load_batch", "take_step", "main", "idle_worker"], text
    assert line_of(TROUBLES_SOURCE, "loads") in text and "more like it" in text


def test_job_that_recovers_is_undisturbed_and_a_busy_one_is_left_alone(lab):
    steps = ["start", "busy=1500", "wait=1900", "reduce"]
    done = lab.trace(TROUBLES, *steps)
    assert (done.returncode, done.stderr) == (0, "")
    (snapshot,) = lab.events("snapshot")
    assert snapshot["since"] > lab.calls("ncclAllReduce")[-2]["time"]
    assert "it went on afterwards" in lab.run(LAGGARD, "stacks", lab.traces).stdout


def test_report_shows_what_the_absent_rank_was_doing(lab):
    lab.trace(JOB, "--fault", "stop")
    text = evidence(lab)
    assert "rank 2's thread" in text and re.search(r"stack: .*\(faults\.c:\d+\)", text), text


def stalled_job(later=None):
    """Rank 1 never issues an all-reduce. Its snapshot is from 1 s into the stall."""
    job = Job(3)
    now = job.steps(5)
    for rank in (0, 2):
        job.op(rank, job.world, "all-reduce", now, now)
    job.add(1, "snapshot", now + 1, since=job.nanos(now), threads=2)
    job.add(1, "task", now + 1.001, tid=7, roles=7, text="D\tmain\tread\t=10 20")
    job.add(1, "task_line", now + 1.002, tid=7, line=12, text="load\t/job/data.py")
    job.add(1, "task", now + 1.003, tid=8, text="S\tbystander\tfutex\t=30")
    if later == "abort":
        job.call(1, job.comm([1]), "abort", now + 50)
    elif later == "return":
        job.add(1, "result", now + 2, id=99)
    return job.end(now + 60)


@pytest.mark.parametrize(("later", "shown"), [(None, True), ("abort", True), ("return", False)])
def test_only_a_snapshot_since_the_last_progress_is_evidence(lab, later, shown):
    stalled_job(later).write(lab.traces)
    text = evidence(lab)
    assert ("load (/job/data.py:12)" in text) == ("uninterruptible wait in read" in text) == shown
    assert "bystander" not in text


@pytest.mark.sanitized
def test_damaged_records_are_only_text(lab):
    rng = random.Random(5)
    pieces = ["\t", " ", "=", "0", "1", "f" * 17, "-", "\n", "\x1b[2J", "é", "/", "..", "%s"]
    numbers = [0, 1, 2, 7, 31, -1, 2**63 - 1, -(2**63)]
    kinds = ["module", "site", "python_line", "python_site", "snapshot", "task", "task_line"]
    fields = ["id", "line", "native", "signal", "threads", "tid", "roles", "base", "start", "end"]
    for round_ in range(15):
        job = stalled_job()
        for _ in range(80):
            values = {field: rng.choice(numbers) for field in fields}
            text = "".join(rng.choices(pieces, k=rng.randrange(12)))
            text = rng.choice(["", "S\tname\t\t"]) + text
            job.add(rng.randrange(3), rng.choice(kinds), 2 + rng.random(), text=text, **values)
        events = job.all_events()
        for event in events:
            if event["type"] == "call":
                event |= {"site": rng.choice(numbers), "caller": rng.choice(numbers)}
        folder = write_events(events, lab.folder / str(round_))
        for command in ("report", "stacks"):
            done = lab.run(LAGGARD, command, folder)
            assert done.returncode in (0, 1, 3) and "\x1b" not in done.stdout, done.stderr
            assert "CRITICAL" not in done.stderr
