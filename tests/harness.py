"""Runs jobs under the built Laggard, on the stand-ins or on a real GPU, and reads the results."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TEST_BUILD", SOURCE / "build")).resolve()
ON_GPU = os.environ.get("TEST_ON_GPU") == "1"
SANITIZER = os.environ.get("TEST_SANITIZER")
LAGGARD = BUILD / "laggard"
LIBRARY = BUILD / "liblaggard.so"
STANDIN = BUILD / "tests/standin"
JOB = BUILD / "tests/scenarios/job/job"
PROGRAMS = BUILD / "tests/programs"
FIXTURES = SOURCE / "tests/fixtures"
EXIT_CODES = {"healthy": 0, "slow": 1, "hazard": 1, "failed": 1, "inconclusive": 3}
SKIPPED = 77
ABOUT_SPEED = ("straggler", "slow-link", "imbalance", "slowdown")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Lab:
    """One test's folder, with its own traces, spool and home."""

    def __init__(self, folder, spool):
        self.folder = folder
        self.traces = folder / "traces"
        self.spool = spool
        foreign = ("NCCL_", "LAGGARD_", "SLURM_", "TORCHELASTIC_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.env |= {"LAGGARD_SPOOL": str(spool), "HOME": str(folder), "LC_ALL": "C.UTF-8"}
        if ON_GPU:
            self.env |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        else:
            self.env["LD_LIBRARY_PATH"] = str(STANDIN)
        if SANITIZER:
            # The stand-ins and test jobs do not free what lasts until exit.
            self.env["ASAN_OPTIONS"] = "verify_asan_link_order=0:detect_leaks=0"
            self.env["TSAN_OPTIONS"] = "die_after_fork=0:atexit_sleep_ms=0"
        self.started = []

    def start(self, *command, env=None, **options):
        merged = self.env | (env or {})
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.folder,
        } | options
        process = subprocess.Popen(
            [str(word) for word in command],
            env={k: str(v) for k, v in merged.items() if v is not None},
            text=True,
            errors="replace",
            start_new_session=True,
            **options,
        )
        self.started.append(process)
        return process

    def finish(self, process, timeout=120):
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.terminate()
            out, err = process.communicate(timeout=40)
            raise AssertionError(f"timed out\n{out}\n{err}") from None
        assert "Sanitizer" not in (err or "") and "runtime error" not in (err or ""), err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *command, timeout=120, **options):
        return self.finish(self.start(*command, **options), timeout)

    def start_traced(self, *command, **options):
        return self.start(LAGGARD, "run", "-o", self.traces, "--", *command, **options)

    def trace(self, *command, timeout=120, **options):
        return self.finish(self.start_traced(*command, **options), timeout)

    def preloaded(self, **more):
        """The environment for tracing without `laggard run`, and so without its salvage."""
        return {"LD_PRELOAD": LIBRARY, "LAGGARD_DIR": self.traces} | more

    def report(self, *arguments):
        done = self.run(LAGGARD, "report", "--format", "json", *(arguments or [self.traces]))
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == EXIT_CODES[report["verdict"]]
        return report

    def text_report(self, path=None):
        return self.run(LAGGARD, "report", path or self.traces).stdout

    def events(self, kind=None, path=None):
        done = self.run(LAGGARD, "dump", path or self.traces)
        assert done.returncode == 0, done.stderr
        events = map(json.loads, done.stdout.splitlines())
        return [event for event in events if kind in (None, event["type"])]

    def calls(self, name):
        return [call for call in self.events("call") if call["name"] == name]

    def spool_files(self):
        return sorted(self.spool.glob("*/*.spool"))

    def segments(self):
        return sorted(self.traces.glob("*.lgt"))

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def findings(report):
    return [(finding["cause"], finding["culprits"]) for finding in report["findings"]]


def faults(report):
    """The findings that are not about speed, since jobs on a busy machine do slow each other."""
    return [finding for finding in report["findings"] if finding["kind"] not in ABOUT_SPEED]


def blamed(report):
    return [(cause, culprits) for cause, culprits in findings(report) if culprits]


def operations(report):
    return {rank["rank"]: rank["operations"] for rank in report["ranks"]}


def noted(report, words):
    return any(words in note for note in report["notes"])


def results(output):
    """What each rank of a test job says that it did: {rank: (operations, checksum)}."""
    lines = re.findall(r"rank (\d+) operations (\d+) checksum ([0-9a-f]+)", output)
    return {int(rank): (int(count), checksum) for rank, count, checksum in lines}


def issued(output):
    return {rank: count for rank, (count, _) in results(output).items()}
