"""The C job with each fault and its healthy twins. Runs on the stand-ins and on real NCCL."""

import pytest
from harness import (
    JOB,
    ON_GPU,
    SANITIZER,
    SKIPPED,
    blamed,
    faults,
    findings,
    issued,
    noted,
    operations,
    results,
)

# The job does not load CUPTI by itself, as PyTorch does.
CUPTI = {"LAGGARD_GPU": "cupti"}
MARKS = {"LAGGARD_GPU": "marks"}
OFF = {"LAGGARD_GPU": "off"}
# Several ranks of one process on one GPU, from NCCL 2.30.3.
ONE_PROCESS = {"NCCL_MULTI_RANK_GPU_ENABLE": 1, "NCCL_NVLS_ENABLE": 0, "NCCL_MAX_CTAS": 8}


def run(lab, arguments, env=CUPTI):
    done = lab.trace(JOB, *arguments.split(), env=env)
    if done.returncode == SKIPPED:
        pytest.skip("needs a newer NCCL, or a GPU for each rank")
    report = lab.report()
    version = [int(part) for part in report["job"]["versions"]["nccl"].split(".")]
    if "NCCL_MULTI_RANK_GPU_ENABLE" in env and version < [2, 30, 3]:
        pytest.skip("needs NCCL 2.30.3")
    return done, report


def failures(report):
    return [(finding["cause"], finding["culprits"]) for finding in faults(report)]


# Pattern, and how many communicators it makes.
PATTERNS = {
    "allreduce": 1,
    "mixed": 1,
    "grid": 6,
    "graph": 1,
    "graph-family": 1,
    "nonblocking": 3,
    "scalable": 1,
    "shrink": 2,
    "revoke": 2,
    "grow": 4,
    "threads": 1,
    "initall": 1,
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.sanitized
def test_healthy_job_is_counted_exactly_and_left_unchanged(lab, share_gpu, pattern):
    share_gpu()
    env = CUPTI | (ONE_PROCESS if pattern == "initall" and ON_GPU else {})
    done, report = run(lab, f"--pattern {pattern}", env)
    assert done.returncode == 0 and "laggard" not in done.stderr, done.stderr
    # The stand-ins' ranks share the cores with all else, and can really be held up.
    assert report["verdict"] in (["healthy"] if ON_GPU else ["healthy", "slow"]), report
    assert faults(report) == [] and (SANITIZER or blamed(report) == []), report
    assert operations(report) == issued(done.stdout)
    assert report["job"]["communicators"] == PATTERNS[pattern]
    assert not noted(report, "no recorded call") and not noted(report, "could not")
    for rank in report["ranks"]:
        kernels = rank["kernels"]
        assert kernels["timed_by_cupti"] + kernels["timed_by_marks"] == kernels["launched"] > 0
        assert pattern.startswith("graph") or kernels["timed_by_marks"] == 0
    if not ON_GPU:  # the job checks its own data, and GPU time is dear
        assert results(done.stdout) == results(lab.run(JOB, "--pattern", pattern).stdout)
    assert lab.spool_files() == []


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        ("--fault slow-host", CUPTI, "late-host"),
        ("--fault slow-gpu", CUPTI, "slow-gpu"),
        ("--fault slow-host", MARKS, "late-host"),
        ("--fault slow-gpu", MARKS, "slow-gpu"),
        ("--fault slow-host", OFF, "late-host"),
        ("--fault slow-gpu --pattern grid", CUPTI, "slow-gpu"),
        ("--fault slow-host --pattern grid", CUPTI, "late-host"),
        ("--fault slow-gpu --pattern graph", CUPTI, "slow-gpu"),
        ("--fault slow-host --pattern graph", MARKS, "late-host"),
        ("--fault slow-gpu --pattern nonblocking", CUPTI, "slow-gpu"),
    ],
)
def test_straggler(lab, share_gpu, arguments, env, cause):
    share_gpu()
    _, report = run(lab, f"--steps 80 {arguments}", env)
    assert (report["verdict"], blamed(report)) == ("slow", [(cause, [2])]), report
    assert report["slowdown"] > 1.1


@pytest.mark.parametrize("fault", ["pause", "checkpoint", "rotating"])
def test_pauses_that_are_nobodys_fault(lab, share_gpu, fault):
    share_gpu()
    _, report = run(lab, f"--steps 240 --compute-us 2000 --delay-us 2000 --fault {fault}")
    assert blamed(report) == faults(report) == [], report
    assert fault != "rotating" or ("rotating-pause", []) in findings(report), report


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        ("--fault stop", CUPTI, "never-issued"),
        ("--fault stop", OFF, "never-issued"),
        ("--fault stop --pattern grid", CUPTI, "never-issued"),
        ("--fault kill", CUPTI, "killed"),
        ("--fault kill --pattern grid", MARKS, "killed"),
        ("--fault exit", CUPTI, "failed-exit"),
        ("--fault stuck-kernel", CUPTI, "never-started"),
        ("--fault wrong-op", CUPTI, "operation-mismatch"),
        ("--fault wrong-count", CUPTI, "count-mismatch"),
        ("--fault wrong-type", CUPTI, "type-mismatch"),
        ("--fault wrong-reduction", CUPTI, "reduction-mismatch"),
        ("--fault wrong-root", CUPTI, "root-mismatch"),
    ],
)
def test_failure(lab, arguments, env, cause):
    _, report = run(lab, f"--steps 14 {arguments}", env)
    assert (report["verdict"], failures(report)) == ("failed", [(cause, [2])]), report


@pytest.mark.parametrize(
    ("fault", "cause"), [("stop", "never-issued"), ("stuck-kernel", "never-started")]
)
@pytest.mark.sanitized
def test_failure_in_a_replay_names_graph_replay_and_operation(lab, fault, cause):
    _, report = run(lab, f"--pattern graph --fault {fault}")
    assert failures(report) == [(cause, [2])], report
    assert "(graph 1, replay 11, operation 1)" in report["findings"][0]["summary"]


@pytest.mark.sanitized
def test_failure_between_two_ranks_has_no_odd_one_out(lab):
    _, report = run(lab, "--ranks 2 --fault wrong-reduction --fault-rank 1")
    assert failures(report) == [("reduction-mismatch", [])], report


def test_cancelled_job_is_no_failure(lab):
    _, report = run(lab, "--fault cancel")
    assert failures(report) == [], report
    assert noted(report, "cancelled")
