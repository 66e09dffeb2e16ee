"""Runs jobs that time their own steps: the 2x2x2 job, and any that prints as it does."""

import re
import statistics

from harness import BUILD

PARALLEL = BUILD / "tests/scenarios/parallel/parallel"
WARM_UP = 3


def trace_steps(lab, *command, name="traces"):
    """Returns a list of step times for each line that the job printed, and keeps its output."""
    lab.traces = lab.folder / name
    done = lab.trace(*command, timeout=90)
    (lab.folder / f"{name}.out").write_text(done.stdout)
    assert done.returncode == 0, done.stderr
    lines = re.findall(r"seconds((?: [\d.]+)+)$", done.stdout, re.MULTILINE)
    return [[float(word) for word in line.split()] for line in lines]


def step_time(steps, first=0):
    return statistics.fmean(steps[max(first, WARM_UP) :])


def advised_split(report):
    """The micro-batches of the 2x2x2 job's two replicas, and the predicted gain."""
    (advice,) = (a for a in report["findings"][0]["advice"] if a["step"] == "rebalance")
    shares = {rank: part["micro_batches"] for part in advice["split"] for rank in part["ranks"]}
    split = shares[0], shares[2]
    assert shares == {rank: split[rank // 2 % 2] for rank in range(8)}
    return split, advice["gain"]
