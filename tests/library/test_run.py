"""`laggard run` is transparent to the job and to whatever launched it."""

import signal
from pathlib import Path

import pytest
from harness import LAGGARD, LIBRARY, PROGRAMS, wait_until


@pytest.mark.parametrize(
    ("script", "code"), [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", -15)]
)
def test_exit_status_passes_through(lab, script, code):
    assert lab.trace("sh", "-c", script).returncode == code


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1", "HUP"])
def test_signal_reaches_the_job(lab, name):
    script = f"import signal, sys; signal.signal(signal.SIG{name}, lambda *_: sys.exit(9))\n"
    job = lab.start_traced("python3", "-uc", script + "print('ready'); signal.pause()")
    job.stdout.readline()
    job.send_signal(signal.Signals[f"SIG{name}"])
    assert lab.finish(job).returncode == 9


def test_sigkill_takes_the_job_too(lab):
    def is_gone():
        try:
            return "zombie" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    job = lab.start_traced("sh", "-c", "echo $$; exec sleep 60")
    pid = int(job.stdout.readline())
    job.kill()
    assert wait_until(is_gone)


def test_dead_process_is_salvaged_while_the_job_runs_on(lab):
    job = lab.start_traced("sh", "-c", f"{PROGRAMS}/habits start call=7 kill; exec sleep 60")
    wait_until(lambda: any(lab.traces.glob("*.salvaged.lgt")) and not lab.spool_files())
    assert job.poll() is None and len(lab.calls("ncclAllReduce")) == 7


def test_arguments_and_other_preloads_are_kept(lab):
    show = ["sh", "-c", 'echo "$LD_PRELOAD" "$@"', "sh", "-o", "--", "--help"]
    for separator in ([], ["--"]):
        done = lab.run(
            LAGGARD, "run", *separator, *show, env={"LD_PRELOAD": f"libm.so.6 {LIBRARY}"}
        )
        assert done.stdout.split() == [f"{LIBRARY}:libm.so.6", "-o", "--", "--help"]


def test_command_that_cannot_run(lab):
    assert lab.trace("no-such-command").returncode == 127
    assert lab.trace(lab.folder).returncode == 126
    assert lab.run(LAGGARD, "run").returncode == 2
