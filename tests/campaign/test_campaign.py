"""A few dozen jobs of the campaign, and checks that the simulator does what its truth says."""

import sys

import pytest
from campaign.case import KINDS, Case, name_of
from harness import SOURCE

# These finish with wrong data, or may: NCCL compares nothing.
SILENT = {"near-count", "wrong-reduction", "wrong-root", "wrong-type"}
ENDED_FROM_OUTSIDE = {"cancelled", "idle-server", "parked-server"}


@pytest.mark.parametrize("kind", KINDS)
def test_simulated_job_ends_as_its_fault_implies(kind):
    case = Case(next(seed for seed in range(10_000) if name_of(seed) == kind))
    ends_well = all(rank.end == '"how":1,"status":0' for rank in case.job.ranks)
    assert kind in SILENT or ends_well == (case.is_healthy and kind not in ENDED_FROM_OUTSIDE)
    assert bool(case.culprits) == (not case.is_healthy and KINDS[kind].shows_as != "nobody")


def test_a_seed_gives_one_trace():
    assert Case(3).trace() == Case(3).trace() != Case(4).trace()


def test_first_seeds_get_their_culprits(lab):
    done = lab.run(sys.executable, SOURCE / "tests/campaign/run.py", "--jobs", 40)
    assert "An innocent rank was blamed in 0." in done.stdout, done.stdout + done.stderr
    # A crashed host's traces have no end, and the report then stops short of blaming its ranks.
    misses = [line for line in done.stdout.splitlines() if line.startswith("seed ")]
    assert [miss for miss in misses if "host-crash" not in miss] == []
