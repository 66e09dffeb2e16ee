"""Runs the buffers job: on the stand-ins, or over P2P on each NCCL that TEST_P2P_NCCL lists."""

import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ON_GPU, faults

FOLDER = BUILD / "tests/scenarios/buffers"
REGISTER = {"NCCL_GRAPH_REGISTER": 1}
P2P_ON_ONE_GPU = {"NCCL_MULTI_RANK_GPU_ENABLE": 1, "NCCL_NVLS_ENABLE": 0, "NCCL_MAX_CTAS": 8}

if ON_GPU:
    PATHS = [Path(path) for path in os.environ.get("TEST_P2P_NCCL", "").split(":") if path]
    NCCLS = [pytest.param({"LD_PRELOAD": p} | P2P_ON_ONE_GPU, id=p.parent.name) for p in PATHS]
else:
    NCCLS = [pytest.param({"STANDIN_NCCL_VERSION": v}, id=str(v)) for v in (23007, 23203)]

each_nccl = pytest.mark.parametrize("nccl", NCCLS)
newest_nccl = pytest.mark.parametrize("nccl", NCCLS[-1:])


def command(scenario, may_hang=False):
    unit, patience = (1 << 20, 8) if ON_GPU else (4096, 3)
    return [FOLDER / "buffers", scenario, unit, patience if may_hang else 100]


def wrong_steps(output):
    """The steps in which some rank received wrong data."""
    steps = re.findall(r"rank \d+ (\w+): (\d+) wrong", output)
    return sorted({step for step, wrong in steps if int(wrong)})


def verdicts(report):
    """Without those about speed: these jobs do no work, so any noise on the machine is one."""
    found = faults(report)
    assert report["verdict"] != "inconclusive", report
    return [(finding["cause"], finding.get("fault"), finding["culprits"]) for finding in found]


def nccl_version(report):
    return tuple(map(int, report["job"]["versions"]["nccl"].split(".")))
