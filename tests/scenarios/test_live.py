"""`laggard watch` beside the C job, with the job's spool in reach."""

import fcntl
import json
import mmap
import os
import random
import shutil

import pytest
from harness import ABOUT_SPEED, JOB, LAGGARD, findings, noted, wait_until
from watching import Watch

QUICK = ("--interval", "0.05")


@pytest.mark.parametrize(
    ("fault", "kind"), [("wrong-count", "mismatch"), ("kill", "crash"), ("stop", "absent")]
)
def test_a_fault_is_named_while_the_job_hangs(lab, fault, kind):
    watch = Watch(lab, *QUICK)
    job = lab.start_traced(JOB, "--fault", fault, "--steps", 10**6, "--patience-ms", 60000)
    finding = watch.expect("finding", kind=kind)
    assert finding["culprits"] == [2] and job.poll() is None
    job.terminate()
    lab.finish(job)
    report = watch.finish()
    assert watch.process.returncode == 1 and findings(report) == findings(lab.report())
    assert {tuple(event["culprits"]) for event in watch.all("finding")} == {(2,)}


def test_a_host_with_no_spool_sees_a_rank_fall_silent(lab):
    watch = Watch(lab, *QUICK, env={"LAGGARD_SPOOL": lab.folder / "elsewhere"})
    lab.start_traced(
        JOB, "--fault", "kill", "--fault-step", 99, "--steps", 999, "--patience-ms", 60000
    )
    assert watch.expect("finding", culprits=[2])["kind"] != "straggler"


@pytest.mark.sanitized
@pytest.mark.parametrize("pattern", ["grid", "grow", "graph"])
def test_a_healthy_job_never_fails(lab, pattern):
    watch = Watch(lab, "--interval", "0.02")
    assert lab.trace(JOB, "--pattern", pattern, "--steps", 100).returncode == 0
    assert watch.finish() == lab.report()
    assert {event["kind"] for event in watch.all("finding")} <= set(ABOUT_SPEED)


def test_it_only_observes(lab):
    watch = Watch(lab, *QUICK)
    job = lab.start(JOB, "--fault", "kill", "--patience-ms", 60000, env=lab.preloaded())
    watch.expect("finding", culprits=[2])

    def can_lock(path):
        with open(path) as spool:
            try:
                return fcntl.flock(spool, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    wait_until(lambda: sum(map(can_lock, lab.spool_files())) == 1)
    job.kill()
    report = watch.finish()
    assert findings(report)[0][1] == [2] and not noted(report, "no end")
    assert len(lab.spool_files()) == len(list(lab.traces.iterdir())) == 4


@pytest.mark.sanitized
def test_fuzzed_spools_never_crash_the_readers(lab):
    lab.run(JOB, "--fault", "cancel", "--ranks", 2, env=lab.preloaded())
    shutil.rmtree(lab.traces, ignore_errors=True)
    with open(lab.spool_files()[0], "r+b") as file, mmap.mmap(file.fileno(), 0) as spool:
        start = spool[: 2 << 20]  # the header, the definitions and the first thread's calls
        used = [at for at in range(16, len(start), 8) if any(start[at : at + 8])]
        for seed in range(int(os.environ.get("TEST_FUZZ_ROUNDS", 25))):
            noise = random.Random(seed)
            spool[: len(start)] = start
            for at in noise.sample(used[:200], 2) + noise.sample(used, 30):
                value = noise.choice([0, 1, 2**20, 2**40, 2**62 - 1, 2**63, 2**64 - 1])
                spool[at : at + 8] = value.to_bytes(8, "little")
            done = lab.run(LAGGARD, "report", "--format", "json", lab.traces, timeout=20)
            assert done.returncode in (0, 1, 3) and json.loads(done.stdout)["ranks"], seed
