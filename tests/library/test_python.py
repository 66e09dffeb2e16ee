"""Python lines and stacks, on each supported CPython."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, PROGRAMS, SOURCE, findings
from stacks import CALLED_LAST, HOLDS_GIL, TROUBLES, evidence, line_of, sites, wait_for_events

SCRIPT = SOURCE / "tests/programs/python_job.py"
ENV = {"PYTHONPATH": SOURCE / "tests/programs/site-packages", "PYTHONDONTWRITEBYTECODE": 1}
PYTHONS = {version: BUILD / "pythons" / version for version in ("3.10", "3.11", "3.12", "3.13")}
# Debian's and Ubuntu's is a static executable at a fixed address.
PYTHONS["system"] = Path("/usr/bin/python3")


@pytest.fixture(params=PYTHONS)
def python(request):
    if not PYTHONS[request.param].exists() and not os.environ.get("CI"):
        pytest.skip("./bootstrap check fetches this Python")
    return PYTHONS[request.param].resolve()


def start_ranks(lab, python, scripts, job):
    env = ENV | lab.preloaded(WORLD_SIZE=len(scripts))
    return [
        lab.start(python, script, job, env=env | {"RANK": rank})
        for rank, script in enumerate(scripts)
    ]


def test_two_lines_with_identical_collectives_are_told_apart_on_every_call(lab, python):
    # The other rank has the program in another folder, as another host may.
    for rank in start_ranks(lab, python, [SCRIPT, shutil.copy(SCRIPT, lab.folder)], "two_lines"):
        assert lab.finish(rank).returncode == 0
    calls = sites(lab)
    assert len(calls) == 400 and {call.exact for call in calls} == {"1"}
    for name, own in ("first", calls[::2]), ("second", calls[1::2]):
        assert len({call.identity for call in own}) == 1
        assert {call.words for call in own} == {
            f"two_lines ({folder}/{line_of(SCRIPT, name)}) < <module> ({line_of(SCRIPT, 'starts')})"
            for folder in (SCRIPT.parent, lab.folder)
        }
    assert calls[0].identity != calls[1].identity


def test_lines_agree_with_pythons_own_in_generators_threads_and_short_lived_code(lab, python):
    done = lab.trace(python, SCRIPT, "other_frames", env=ENV)
    assert done.returncode == 0, done.stderr
    innermost = [call.words.split(" < ")[0].split(" (")[1] for call in sites(lab)]
    assert innermost == done.stdout.splitlines() and len(innermost) == 72


def test_report_shows_the_stray_rank_and_who_holds_its_gil(lab, python):
    start_ranks(lab, python, [SCRIPT] * 2, "hang")
    wait_for_events(lab, "task_line", lambda lines: len({line["tid"] for line in lines}) == 3)
    lab.close()
    holders = [task for task in lab.events("task") if task["roles"] & HOLDS_GIL]
    assert len({task["tid"] for task in holders}) == 1 and not holders[0]["roles"] & CALLED_LAST
    text = lab.run(BUILD / "laggard", "stacks", lab.traces, "--rank", 1).stdout
    assert line_of(SCRIPT, "strays") in text and line_of(SCRIPT, "waits") not in text
    assert "which holds the GIL, was asleep in pause" in text and line_of(SCRIPT, "holds") in text


def test_hang_report_names_both_sides_lines(lab):
    start_ranks(lab, PYTHONS["system"], [SCRIPT] * 2, "hang")
    wait_for_events(lab, "snapshot", lambda _: findings(lab.report()))
    assert findings(lab.report()) == [("never-issued", [1])]
    text = evidence(lab)
    assert all(line_of(SCRIPT, name) in text for name in ("waits", "strays", "holds")), text
    assert "holds the GIL" in text and "site-packages" not in text


def test_running_thread_shows_its_python_stack_and_no_native_one(lab):
    lab.start_traced(PYTHONS["system"], SCRIPT, "spin", env=ENV)
    lines = wait_for_events(lab, "task_line")
    assert [line["text"].split("\t")[0] for line in lines[:2]] == ["spin", "<module>"]
    (task, *_) = [task for task in lab.events("task") if task["roles"] & CALLED_LAST]
    state, _, wait, addresses = task["text"].split("\t")
    assert (state, wait, addresses, task["roles"] & HOLDS_GIL) == ("R", "", "", HOLDS_GIL)


def test_faulthandler_and_the_signal_module_work_as_untraced(lab, python):
    runs = [run(python, SCRIPT, "crash", env=ENV) for run in (lab.run, lab.trace)]
    untraced, traced = (
        [line for line in run.stdout.splitlines() if "hread 0x" not in line] for run in runs
    )
    assert traced == untraced and "Segmentation fault" in runs[1].stdout
    assert [event["number"] for event in lab.events("signal")] == [signal.SIGSEGV]
    lines = [f"{SCRIPT.name}:{line['line']}" for line in lab.events("task_line")]
    assert line_of(SCRIPT, "crashes") in lines


def test_interpreter_may_exit_under_threads_that_call_nccl(lab, python):
    done = lab.trace(python, SCRIPT, "exit_under_daemons", env=ENV)
    assert (done.returncode, done.stderr) == (0, "")


def test_sites_of_frees_cannot_use_up_the_table(lab):
    assert lab.trace(PYTHONS["system"], SCRIPT, "free_from_many_lines", env=ENV).returncode == 0
    assert line_of(SCRIPT, "after the frees") in sites(lab)[0].words
    assert 512 < len(lab.events("python_site")) < 520


def test_setting_turns_lines_off(lab):
    lab.trace(PYTHONS["system"], SCRIPT, "two_lines", env=ENV | {"LAGGARD_STACKS": 0})
    assert lab.events("python_site") == [] and ".py" not in sites(lab)[0].words


@pytest.mark.parametrize(
    ("library", "version", "is_read"),
    [
        ("false-python", "3.12.1", True),
        ("false-python", "3.9.18", False),
        ("false-python", "3.14.0", False),
        ("false-python", "3.130.0", False),
        ("false-free-python", "3.13.0", False),
    ],
)
def test_unknown_or_vanishing_interpreter_gives_native_sites(lab, library, version, is_read):
    env = lab.preloaded(LD_PRELOAD=f"{LIBRARY} {PROGRAMS}/{library}.so", FALSE_PYTHON=version)
    done = lab.run(TROUBLES, "start", "reduce", env=env)
    assert (done.returncode, "asked for the state" in done.stdout) == (0, is_read)
    assert "troubles.c" in sites(lab)[0].words and lab.events("signal") == []
