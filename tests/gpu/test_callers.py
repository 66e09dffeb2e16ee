"""Callers other than PyTorch. Programs that are not installed are named by TEST_ variables."""

import importlib.util
import os
import re
from pathlib import Path

import pytest
from harness import JOB, findings, issued, operations
from launch import torchrun, trace_beside_untraced


def given(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.mark.parametrize(
    ("caller", "module"),
    [("ctypes", "cupy"), ("cupy", "cupy"), ("jax", "jax"), ("nccl4py", "nccl")],
)
def test_python_caller(lab, caller, module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
    _, _, report = trace_beside_untraced(lab, torchrun(2, "callers.py", caller))
    assert all(rank["operations"] > 0 for rank in report["ranks"])


def test_two_copies_of_nccl(lab):
    given("TEST_OTHER_NCCL")
    _, _, report = trace_beside_untraced(lab, torchrun(2, "callers.py", "two_copies"))
    assert operations(report) == {0: 50, 1: 50} and ", " in report["job"]["versions"]["nccl"]


@pytest.mark.parametrize("program", ["all_reduce_perf", "sendrecv_perf"])
@pytest.mark.parametrize("replays", [0, 7])
def test_nccl_tests(lab, share_gpu, program, replays):
    path = given("TEST_NCCL_TESTS") / program
    share_gpu()
    rank = 'export NCCL_HOSTID="$OMPI_COMM_WORLD_RANK"; '
    rank += 'NCCL_DEBUG_FILE="nccl-$NCCL_HOSTID.log" exec "$@"'
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 2]
    sizes = ["-b", "1K", "-e", "1M", "-f", 4, "-n", 10, "-w", 2, "-c", 1, "-G", replays]
    env = {"NCCL_TESTS_DEVICE": 0, "NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "COLL"}
    done = lab.trace(*mpirun, "sh", "-c", rank, "sh", path, *sizes, env=env)
    assert done.returncode == 0 and "Out of bounds values : 0 OK" in done.stdout, done
    report = lab.report()
    # Its in-place pass sends from the buffer that it receives in, and so goes unchecked.
    overlap = [("buffer-overlap", [0, 1])] if program == "sendrecv_perf" else []
    assert findings(report) == overlap, report
    # Each size is timed in place and out of place, by a graph of 10 iterations.
    per_iteration = 2 if program == "sendrecv_perf" else 1
    replayed = 6 * 2 * 10 * per_iteration * max(replays - 1, 0)
    for number, count in operations(report).items():
        log = (lab.folder / f"nccl-{number}.log").read_text()
        assert count == len(re.findall("opCount .* sendbuff", log)) + replayed


def test_nccl_inspector_runs_beside_laggard(lab, share_gpu):
    inspector = {
        "NCCL_PROFILER_PLUGIN": given("TEST_INSPECTOR"),
        "NCCL_INSPECTOR_ENABLE": 1,
        "NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS": 500,
        "NCCL_INSPECTOR_DUMP_MIN_SIZE_BYTES": 0,
        "NCCL_INSPECTOR_DUMP_DIR": lab.folder / "inspector",
    }
    share_gpu()
    done = lab.trace(JOB, "--ranks", 2, env=inspector | {"LAGGARD_GPU": "cupti"})
    assert done.returncode == 0, done.stderr
    report = lab.report()
    assert operations(report) == issued(done.stdout)
    assert all(rank["kernels"]["timed_by_cupti"] == 40 for rank in report["ranks"])
    assert any("AllReduce" in log.read_text() for log in (lab.folder / "inspector").iterdir())
