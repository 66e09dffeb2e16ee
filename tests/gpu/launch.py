import sys
from pathlib import Path

from harness import findings, issued, operations, results

JOBS = Path(__file__).parent / "jobs"


def torchrun(ranks, script, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    return [
        *launcher,
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={ranks}",
        JOBS / script,
        *arguments,
    ]


def trace_beside_untraced(lab, command, env=None):
    """Checks that a job's counts are exact and its results unchanged. Returns both runs."""
    untraced = lab.run(*command, env=env)
    assert untraced.returncode == 0, untraced.stderr
    traced = lab.trace(*command, env=env)
    assert traced.returncode == 0 and "laggard:" not in traced.stderr, traced.stderr
    report = lab.report()
    assert results(traced.stdout) == results(untraced.stdout) != {}
    assert operations(report) == issued(traced.stdout)
    assert (report["verdict"], findings(report)) == ("healthy", []), report
    return untraced, traced, report
