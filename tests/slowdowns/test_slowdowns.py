"""The simulator's traces show what its truth says."""

import statistics
import sys

import pytest
from harness import SOURCE, operations
from scoring import judge
from simulation import KINDS, Simulator, measured_noise


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    return Simulator(tmp_path_factory.mktemp("noise"))


def test_noise_has_a_heavy_tail():
    noise = measured_noise()
    assert len(noise) > 500 and statistics.fmean(x**4 for x in noise) > 6  # a normal's is 3


@pytest.mark.parametrize("kind", KINDS)
def test_fault_costs_what_was_asked(lab, simulator, kind):
    truth = simulator.run(1, lab.traces, kind=kind, slowdown=0.3, most_ranks=16)
    faults, cost = len(truth["faults"]), truth["slowdown_at_fault"] - 1
    assert (faults == 0) == (kind == "healthy")
    assert 0.3 * min(faults, 1) <= cost <= 0.31 * faults * 1.5
    report = lab.report()
    assert report["verdict"] in ("healthy", "slow")
    assert list(operations(report)) == list(range(truth["plan"]["ranks"]))


def test_trace_lasts_as_long_as_its_steps(lab, simulator):
    truths = (simulator.run(seed, lab.folder / str(seed), most_ranks=16) for seed in range(100))
    seed, truth = next(
        (seed, truth)
        for seed, truth in enumerate(truths)
        if not truth["plan"]["evaluate_every"] and not truth["plan"]["save_every"]
    )
    kernels = lab.events("kernel", lab.folder / str(seed) / "0.lgt")
    ends = sorted(kernel["end"] for kernel in kernels if kernel["end"])
    # The second kernel is the barrier before the first step.
    assert (ends[-1] - ends[1]) / 1e9 == pytest.approx(sum(truth["steps"]), rel=0.02)


def test_a_seed_gives_one_trace(lab, simulator):
    def trace(seed, name):
        simulator.run(seed, lab.folder / name, most_ranks=16)
        return (lab.folder / name / "0.lgt").read_bytes()

    assert trace(3, "a") == trace(3, "b") != trace(4, "c")


@pytest.mark.parametrize(
    ("verdict", "said", "outcome"),
    [
        ("slow", [("slow-gpu", [5]), ("slow-gpu", [2])], "exact"),
        ("slow", [("slow-gpu", [2])], "incomplete"),
        ("slow", [("slow-gpu", [2, 5, 6])], "innocent"),
        ("slow", [("late-host", [2, 5])], "wrong class"),
        ("slow", [("slow-gpu", [2, 5]), ("data-imbalance", [])], "wrong class"),
        ("healthy", [], "silent"),
        ("inconclusive", [], "inconclusive"),
    ],
)
def test_score(verdict, said, outcome):
    truth = {"kind": "several-gpus", "faults": [{"cause": "slow-gpu", "culprits": [2, 5]}]}
    found = [{"cause": cause, "culprits": ranks} for cause, ranks in said]
    assert judge(truth, {"verdict": verdict, "findings": found}) == outcome


def test_first_small_seeds_are_exact(lab):
    done = lab.run(
        sys.executable, SOURCE / "tests/slowdowns/run.py", "--jobs=20", "--most-ranks=16"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Exact culprits and class in 20 of 20" in done.stdout


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(11121, id="compute inferred beside kernels is no imbalance"),
        pytest.param(10185, id="pauses rotate through stages of one rank"),
        pytest.param(11289, id="a run of heavy batches is no slow GPU"),
        pytest.param(11363, id="uneven data is no pause"),
    ],
)
def test_look_alike(lab, simulator, seed):
    assert judge(simulator.run(seed, lab.traces), lab.report()) == "exact"
