"""Failures from the field, each with its right answer and a healthy twin.

They run on the stand-ins and on real NCCL. A hung job mostly waits, so several run at once.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
from harness import BUILD, JOB, LAGGARD, ON_GPU, SKIPPED, SOURCE, faults
from scenarios.confinement import own_lab, own_mps, with_own_shm

AT_ONCE = 5 if ON_GPU else 8
PATIENCE_SECONDS = 8 if ON_GPU else 3


class Incident(NamedTuple):
    arguments: str
    kind: str
    culprits: list
    facts: tuple = ()  # patterns that the first finding must hold


def slip(pattern, more=""):
    return f"--pattern {pattern} --fault slip {more}"


# Rank 2 goes wrong in the 11th of 14 steps, unless the arguments say otherwise.
INCIDENTS = {
    "extra-step": Incident(
        slip("epoch", "--fault-rank 0"),
        "mismatch",
        [0],
        ("extra|more", "reduce_gradients", "agree_to_finish"),
    ),
    # The difference shows at operation 37, which is rank 2's last step. The skip is earlier.
    "skipped-step": Incident(
        slip("sharded"), "mismatch", [2], (r"\b37\b", "2,?048", "16,?384", "skip", "between")
    ),
    "wrong-graph": Incident(
        slip("batches"), "mismatch", [2], ("graph 1", "graph 2", "32,?768", "262,?144")
    ),
    "crossed-pair": Incident(
        slip("two-teams", "--ranks 2 --fault-rank 1"),
        "deadlock",
        [],
        ("communicator 1", "communicator 2", "order"),
    ),
    "crossed-order": Incident(
        slip("two-teams"), "deadlock", [2], ("communicator 1", "communicator 2", "order")
    ),
    "receive-first": Incident(slip("ring"), "deadlock", [], ("receive", "group")),
    "receive-first-at-once": Incident(
        slip("ring", "--fault-step 0"), "deadlock", [], ("receive", "group")
    ),
    "blocking-free": Incident(
        slip("two-threads"), "deadlock", [2], ("cuMemFreeHost", "communicator 1", "communicator 2")
    ),
    "no-memory": Incident("--fault no-memory", "error", [2], ("out of memory",)),
    "split-unjoined": Incident(slip("late-split"), "absent", [2], ("join|split",)),
    "init-unjoined": Incident(slip("late-init"), "absent", [2], ("join",)),
    "graph-outlives": Incident(slip("shutdown"), "deadlock|stall", [], ("destroy", "graph 2")),
    "small-shm": Incident("", "error|config", [], ("/dev/shm", "shared memory segment", "free")),
    "dead-path": Incident(
        "--pattern large --fault dead-path --fault-step 0",
        "stall",
        [],
        ("never (worked|carried)|first",),
    ),
    "network-error": Incident(
        "--pattern polled --fault network-error", "error", [2], ("closed by remote peer",)
    ),
    "stuck-call": Incident(
        "--fault stuck-call", "stall", [2], ("ncclAllReduce", "group_add_operation", r"2\.29\.3")
    ),
    "near-count": Incident(slip("large"), "mismatch", [2], ("409,?600", "409,?598")),
    "gpu-error": Incident("--fault gpu-error", "error|crash", [2], ("719|launch fail", "Xid")),
    "stuck-kernel": Incident("--fault stuck-kernel", "stall", [2], ("kernel",)),
    # The out-of-memory killer sends the same signal, and leaves the same trace.
    "killed": Incident("--fault kill", "crash", [2], ("SIGKILL|killed|vanish", "memory")),
    "suspended": Incident("--fault suspend", "crash|stall|absent", [2], ("stopped",)),
    "segfault": Incident("--fault segfault", "crash", [2], ("SIGSEGV", "touch_forbidden_page")),
    "held-gil": Incident("600", "absent", [2], ("parse_in_native_code",)),
}
TWINS = {
    "epoch": "--pattern epoch",
    "sharded": "--pattern sharded",
    "batches": "--pattern batches",
    "two-teams": "--pattern two-teams",
    "ring": "--pattern ring",
    "two-threads": "--pattern two-threads",
    "late-split": "--pattern late-split",
    "late-init": "--pattern late-init",
    "shutdown": "--pattern shutdown",
    "large": "--pattern large",
    "polled": "--pattern polled",
    "roomy-shm": "",
    "slow-first-operation": "--fault pause --fault-step 0 --delay-us 40000",
    "resumed": "--fault suspend-briefly",
    "released-gil": "2",
}
SHM_SIZES = {"small-shm": "1m", "roomy-shm": "1g"}


def command_for(name, arguments):
    if name.endswith("-gil"):
        script = SOURCE / "tests/scenarios/held_gil.py"
        return [sys.executable, script, arguments, PATIENCE_SECONDS + 2]
    patience = 1000 * PATIENCE_SECONDS
    return [JOB, "--steps", 14, "--patience-ms", patience, *arguments.split()]


def move_to_arm(lab):
    """The stand-in says that it is NCCL 2.28.9. This makes the trace say where it ran."""
    dump = lab.run(LAGGARD, "dump", lab.traces).stdout
    moved = re.sub(r"architecture=\w+", "architecture=aarch64", dump)
    (lab.folder / "moved.jsonl").write_text(moved)
    lab.traces = lab.folder / "moved"
    with open(lab.folder / "moved.jsonl") as lines:
        assert lab.run(BUILD / "tests/tools/write-trace", lab.traces, stdin=lines).returncode == 0


def stage(lab, name):
    command = command_for(name, INCIDENTS[name].arguments if name in INCIDENTS else TWINS[name])
    lab.env |= {"LAGGARD_GPU": "cupti"}
    lab.env |= {"STANDIN_NCCL_FOLDER": lab.spool, "STANDIN_NCCL_AWAITS_GRAPHS": 1}
    if name in SHM_SIZES:
        if lab.run(*with_own_shm("1m", "true")).returncode != 0:
            pytest.skip("needs a mount namespace")
        traced = [LAGGARD, "run", "-o", lab.traces, "--", *command]
        done = lab.run(*with_own_shm(SHM_SIZES[name], *traced))
    elif name == "no-memory" and ON_GPU:
        with own_mps(lab):
            done = lab.trace(*command)
    else:
        done = lab.trace(*command)
    (lab.folder / "job.log").write_text(done.stdout + done.stderr)
    if done.returncode == SKIPPED:
        pytest.skip(done.stderr)
    if name == "stuck-call":
        move_to_arm(lab)
    return done, lab.report()


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Stages the jobs of all the selected tests."""

    def stage_in_own_lab(name, folder):
        with own_lab(folder) as lab:
            return stage(lab, name)

    selected = [item for item in request.session.items if item.module is request.module]
    names = [item.callspec.params["name"] for item in selected]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {
            name: pool.submit(stage_in_own_lab, name, tmp_path_factory.mktemp(name, numbered=False))
            for name in names
        }


@pytest.mark.parametrize("name", INCIDENTS)
def test_incident(outcomes, name):
    incident, (_, report) = INCIDENTS[name], outcomes[name].result()
    assert report["verdict"] == "failed", report
    first = report["findings"][0]
    blamed = {rank for finding in faults(report) for rank in finding["culprits"]}
    assert first["culprits"] == incident.culprits == sorted(blamed), report["findings"]
    assert re.fullmatch(incident.kind, first["kind"]), first
    said = json.dumps([first["summary"], first["evidence"], first["action"]])
    assert [fact for fact in incident.facts if not re.search(fact, said, re.I)] == [], said


@pytest.mark.parametrize("name", TWINS)
def test_healthy_twin(outcomes, name):
    done, report = outcomes[name].result()
    assert done.returncode == 0, done.stderr
    assert report["verdict"] in ("healthy", "slow") and faults(report) == [], report
