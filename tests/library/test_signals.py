"""Fatal signals are recorded, and the job lives and dies as it would untraced."""

import os
import signal
import struct
from pathlib import Path

import pytest
from harness import LAGGARD, wait_until
from stacks import SIGNALLED, TROUBLES, TROUBLES_SOURCE, line_of, wait_for_events

SEGV, TERM, USR1 = int(signal.SIGSEGV), int(signal.SIGTERM), int(signal.SIGUSR1)


def same_as_untraced(lab, steps, *prefix):
    untraced, traced = (
        lab.run(*prefix, TROUBLES, *steps.split(), env=env, timeout=20)
        for env in (None, lab.preloaded())
    )
    assert (traced.returncode, traced.stdout, traced.stderr) == (
        untraced.returncode,
        untraced.stdout,
        untraced.stderr,
    )
    return traced


FATAL = "HUP INT QUIT ILL TRAP ABRT BUS FPE USR1 SEGV USR2 PIPE ALRM TERM XCPU XFSZ SYS"


@pytest.mark.parametrize("name", FATAL.split())
def test_signal_from_outside(lab, name):
    number = signal.Signals[f"SIG{name}"]
    # A test runner in the background hands some down as ignored.
    command = ["env", "--default-signal", TROUBLES, "id", "caught", "load"]
    job = lab.start(*command, env=lab.preloaded())
    job.stdout.readline()
    job.send_signal(number)
    assert lab.finish(job).returncode == -number
    (record,) = lab.events("signal")
    assert (record["number"], record["sender"], record["tid"]) == (number, os.getpid(), job.pid)


@pytest.mark.parametrize(
    ("steps", "status", "recorded"),
    [
        ("id abort", -signal.SIGABRT, True),
        ("id crowd=8", -SEGV, True),
        (f"id suspend={TERM}", -TERM, True),
        ("id vfork", -TERM, True),
        ("id watchdog vfork", -TERM, True),
        (f"id hand-back={SEGV} corrupt=16", -SEGV, True),
        (f"hand-back={SEGV} id corrupt=16", -SEGV, True),
        (f"id handlers kill={TERM}", -TERM, True),
        (f"id chain={TERM} kill={TERM}", 0, False),
        (f"chain={TERM} id kill={TERM}", 0, False),
        (f"id chain-unseen={TERM} kill={TERM}", 0, False),
        (f"ignore={TERM} id kill={TERM}", 0, False),
        (f"id collect={USR1}", 0, False),
        (f"id fork caught handlers raise={TERM}", 0, False),
    ],
)
def test_job_ends_as_it_would_untraced(lab, steps, status, recorded):
    assert same_as_untraced(lab, steps).returncode == status
    assert [record["number"] for record in lab.events("signal")] == [-status] * recorded


@pytest.mark.sanitized
def test_abort_is_recorded_with_every_thread(lab):
    assert same_as_untraced(lab, "id threads=3 abort").returncode == -signal.SIGABRT
    (snapshot,), tasks = lab.events("snapshot"), lab.events("task")
    assert snapshot["signal"] == signal.SIGABRT and snapshot["threads"] == len(tasks) >= 4
    assert sum(bool(task["roles"] & SIGNALLED) for task in tasks) == 1


@pytest.mark.parametrize(
    ("steps", "line"),
    [
        ("id corrupt=16", "crashes"),
        ("id jump=16", "jumps"),
        (f"id hand-back={SEGV} corrupt=16", "crashes"),
    ],
)
def test_crash_stack_has_the_faulting_line(lab, steps, line):
    same_as_untraced(lab, steps)
    text = lab.run(LAGGARD, "stacks", lab.traces).stdout
    assert line_of(TROUBLES_SOURCE, line) in text and "main (troubles.c" in text, text
    assert "hand-back" in steps or lab.events("signal")[0]["address"] == "0x10"


def test_threads_that_crash_together_show_their_own_frames(lab):
    lab.run(TROUBLES, "id", "crowd=8", env=lab.preloaded())
    text = lab.run(LAGGARD, "stacks", lab.traces).stdout
    assert line_of(TROUBLES_SOURCE, "crashes") in text and "on_signal" not in text, text


def test_core_dump_holds_the_fault_itself(lab):
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("this system keeps its core dumps elsewhere")
    command = ["prlimit", "--core=1000000", TROUBLES, "id", "corrupt=16"]
    job = lab.start(*command, env=lab.preloaded())
    assert os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_DUMPED
    (core,) = lab.folder.glob("core*")
    note = b"IGISCORE\0\0\0\0"  # NT_SIGINFO
    number, _, code, address = struct.unpack_from("iiiP", core.read_bytes().split(note)[1])
    assert (number, code, address) == (SEGV, 1, 16)


def test_pid_1_still_ignores_signals(lab):
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if lab.run(*namespace, "true").returncode != 0:
        pytest.skip("needs user namespaces")
    done = same_as_untraced(lab, f"id caught kill={TERM} wait=20", *namespace)
    assert (done.returncode, len(lab.events("process"))) == (0, 1)


def test_setting_catches_nothing(lab):
    done = lab.run(TROUBLES, "id", "caught", "abort", env=lab.preloaded(LAGGARD_STACKS=0))
    assert done.stdout == "caught 0\n" and lab.events("signal") == lab.events("snapshot") == []


@pytest.mark.sanitized
def test_peer_says_that_a_process_stopped_and_resumed(lab):
    jobs = [lab.start(TROUBLES, "id", "caught", "load", env=lab.preloaded()) for _ in range(3)]
    for job in jobs:
        job.stdout.readline()
    wait_until(lambda: len(lab.segments()) == 3)
    keys = {event["pid"]: event["process"] for event in lab.events("process")}
    witness, stopped, dead = jobs
    dead.kill()
    stopped.send_signal(signal.SIGSTOP)
    wait_for_events(lab, "stopped")
    stopped.send_signal(signal.SIGCONT)
    events = wait_for_events(lab, "stopped", lambda events: len(events) > 1)
    assert [(event["process"], event["other"], event["stopped"]) for event in events] == [
        (keys[witness.pid], keys[stopped.pid], state) for state in (1, 0)
    ]
