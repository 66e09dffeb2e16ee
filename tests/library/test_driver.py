"""What the library records of the driver's calls, and of the host."""

import pytest
from harness import JOB, LAGGARD, PROGRAMS, findings, noted
from scenarios.confinement import with_own_shm

HABITS = PROGRAMS / "habits"


def run(lab, *steps, **env):
    done = lab.trace(HABITS, *steps, env=env)
    assert done.returncode == 0, done.stderr


def test_memory_from_before_the_first_nccl_call_is_known(lab):
    run(lab, "allocate=100", "free", "allocate=200", "start", "reduce=50", "free")
    assert [event["size"] for event in lab.events("mapped")] == [200]
    (free,) = lab.events("unmapped")
    assert free["size"] == 200 and free["site"] and findings(lab.report()) == []


def test_process_that_only_allocates_has_no_trace(lab):
    run(lab, "allocate=100", "free")
    assert not lab.traces.exists() and not lab.spool_files()


def test_rotation_keeps_the_live_mappings(lab):
    steps = ["allocate=100", "start", "paced=1500000", "sleep=1100", "reduce=26", "sync"]
    run(lab, *steps, LAGGARD_DISK_MIB=1)
    report = lab.report()
    assert noted(report, "rotation") and "0x" in lab.events("mapped")[0]["address"]
    if not noted(report, "first lost record"):
        assert findings(report) == [("buffer-overrun", [0])], report


@pytest.mark.sanitized
def test_threads_that_trade_addresses_are_recorded_in_order(lab):
    run(lab, "start", "churn=200")
    live = set()
    changes = [event for event in lab.events() if event["type"] in ("mapped", "unmapped")]
    for event in changes:
        assert (event["address"] in live) == (event["type"] == "unmapped")
        live ^= {event["address"]}
    assert len(changes) == 2 * 4 * 200 and not live


def test_memory_goes_with_its_context(lab):
    run(lab, "start", "allocate=100", "destroy", "reset")
    assert [event["size"] for event in lab.events("unmapped")] == [100]


def test_graphs_life_is_recorded(lab):
    run(lab, "start", "capture=1", "replay=1", "sync")
    captured, instantiated, destroyed = 0, 3, 5
    changes = [(event["change"], event["graph"], event["capture"]) for event in lab.events("graph")]
    assert changes == [(captured, 0, 1), (instantiated, 1, 1), (destroyed, 0, 1)]


@pytest.mark.sanitized
def test_only_a_slow_driver_call_is_recorded(lab):
    run(lab, "start", "allocate=8", "sync", "compute=700", "free", "sleep=300")
    assert [event["text"] for event in lab.events("blocked")] == ["cuMemFree"]
    assert len(lab.events("unblocked")) == 1


def test_refused_call_leaves_nccls_message_and_no_hazard(lab):
    run(lab, "start", "allocate=8", "call=1", "bad-root")
    assert [event["text"] for event in lab.events("message")] == ["invalid root or peer"]
    assert findings(lab.report()) == []


@pytest.mark.parametrize(("redirect", "is_open"), [("", 0), ("9</dev/infiniband/uverbs0", 1)])
def test_rdma_adapters_are_counted(lab, redirect, is_open):
    script = f"""
        mount -t tmpfs none /sys/class && mount -t tmpfs none /dev || exit 77
        mkdir /dev/infiniband && touch /dev/infiniband/uverbs0
        for row in '0 4: ACTIVE' '1 1: DOWN' '2 4: ACTIVE'; do
            port=/sys/class/infiniband/mlx5_${{row%% *}}/ports/1
            mkdir -p $port && echo ${{row#* }} > $port/state
        done
        {LAGGARD} run -o {lab.traces} -- {HABITS} start {redirect}"""
    done = lab.run("unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script)
    if done.returncode == 77 or "unshare:" in done.stderr:
        pytest.skip("the kernel refuses a mount namespace")
    facts = {event["text"] for event in lab.events("fact")}
    assert {"rdma-adapters=2", f"rdma-open={is_open}"} <= facts, done.stderr


def test_sticky_error_is_recorded_without_marks(lab):
    lab.trace(JOB, "--steps", 14, "--fault", "gpu-error", env={"LAGGARD_GPU": "off"})
    assert [event["result"] for event in lab.events("gpu_error")] == [719]


def test_exit_at_once_with_no_spool_loses_nothing(lab):
    if lab.run(*with_own_shm("1m", "true")).returncode != 0:
        pytest.skip("the kernel refuses a mount namespace")
    job = [LAGGARD, "run", "-o", lab.traces, "--", HABITS, "start", "call=5", "_exit=7"]
    assert lab.run(*with_own_shm("64m", *job)).returncode == 7
    report = lab.report()
    assert noted(report, "no spool")
    assert (report["ranks"][0]["operations"], report["ranks"][0]["exit_status"]) == (5, 7)
