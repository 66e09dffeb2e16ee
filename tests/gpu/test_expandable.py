"""PyTorch's expandable segments with CUDA graphs, on each NCCL that TEST_P2P_NCCL lists."""

from buffer_jobs import REGISTER, each_nccl, verdicts, wrong_steps
from harness import noted
from launch import torchrun

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
JOB = torchrun(2, "expandable.py")
pytestmark = each_nccl


def wrong_graphs(done):
    assert done.returncode == 0 and done.stdout.count("wrong") == 10, done.stderr
    return wrong_steps(done.stdout)


def test_wrong_untraced(lab, nccl):
    assert wrong_graphs(lab.run(*JOB, env=nccl | EXPANDABLE))


def test_exact_under_laggard(lab, nccl):
    assert wrong_graphs(lab.trace(*JOB, env=nccl | EXPANDABLE)) == []
    report = lab.report()
    assert verdicts(report) == [] and noted(report, "prevented the stale-registration"), report


def test_users_registration_is_named_and_confirmed(lab, nccl):
    env = nccl | EXPANDABLE | REGISTER | {"LAGGARD_PAYLOAD": 1}
    done = lab.trace(*JOB, env=env)
    wrong, report = wrong_graphs(done), lab.report()
    assert verdicts(report) == [("stale-registration", "nccl", []), ("corrupt-payload", "nccl", [])]
    stale, damaged = (
        {buffer["rank"]: f"graph{buffer['operation']['graph']}" for buffer in finding["buffers"]}
        for finding in report["findings"]
    )
    assert list(damaged.values()) == wrong[:1]
    # Which graph meets an old address depends on where the allocator puts it, rank by rank.
    for rank in range(2):
        own = "\n".join(line for line in done.stdout.splitlines() if f"rank {rank}" in line)
        assert wrong_steps(own)[:1] in ([], [stale.get(rank)])


def test_plain_allocator_raises_nothing(lab, nccl):
    assert wrong_graphs(lab.trace(*JOB, env=nccl | REGISTER | {"LAGGARD_PAYLOAD": 1})) == []
    assert verdicts(lab.report()) == []
