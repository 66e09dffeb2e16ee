"""`laggard watch` beside the C job, with the job's spool in reach."""

import fcntl

import pytest
from harness import JOB, findings, noted, wait_until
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


@pytest.mark.sanitized
@pytest.mark.parametrize("pattern", ["grid", "grow", "graph"])
def test_a_healthy_job_never_fails(lab, pattern):
    watch = Watch(lab, "--interval", "0.02")
    assert lab.trace(JOB, "--pattern", pattern, "--steps", 100).returncode == 0
    assert watch.finish() == lab.report()
    assert {event["kind"] for event in watch.all("finding")} <= {"straggler"}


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
