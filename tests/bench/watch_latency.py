"""How soon `laggard watch` names each fault of the C job, and what a refresh costs as a run grows.

pytest -s tests/bench/watch_latency.py
"""

import os
import statistics
import time
from pathlib import Path

import pytest
from harness import JOB, Lab
from watching import Watch

RUNS = 5
FOREVER = ("--steps", 10**8, "--patience-ms", 60000)
FAULTS = {
    "mismatch": "--fault wrong-count",
    "death": "--fault kill",
    "deadlock": "--pattern two-teams --fault slip",
    "absent rank": "--fault stop",
    "stuck kernel": "--fault stuck-kernel",
}


def latency(lab, arguments, watch_env):
    watch = Watch(lab, env=watch_env)
    job = lab.start_traced(JOB, *FOREVER, *arguments)
    finding = watch.expect("finding")
    job.terminate()
    lab.finish(job)
    watch.process.terminate()
    # The job stops at the fault, which cannot come before the last operation of any rank.
    last = {call["process"]: call["time"] for call in lab.events("call") if call["number"]}
    assert finding["kind"] != "straggler"
    return finding["arrived"] - min(last.values()) / 1e9


@pytest.mark.parametrize("host", ["same", "other"])
@pytest.mark.parametrize("fault", FAULTS)
def test_latency(lab, fault, host):
    seconds = []
    for run in range(RUNS):
        (lab.folder / str(run)).mkdir()
        part = Lab(lab.folder / str(run), lab.spool)
        part.started = lab.started
        arguments = [*FAULTS[fault].split(), "--fault-step", 100 + 13 * run]
        env = {"LAGGARD_SPOOL": lab.folder / "no-spool"} if host == "other" else {}
        seconds.append(latency(part, arguments, env))
    print(
        f"\n{fault}, {host} host: median {statistics.median(seconds):.2f} s, "
        f"worst {max(seconds):.2f} s"
    )


def cpu_seconds(pid):
    """The process's and its children's."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def test_cost(lab):
    watch = Watch(lab)
    lab.start_traced(JOB, *FOREVER, "--compute-us", 100)
    for elapsed in range(20, 101, 20):
        before = cpu_seconds(watch.process.pid)
        time.sleep(20)
        share = (cpu_seconds(watch.process.pid) - before) / 20
        began = time.monotonic()
        done = sum(rank["operations"] for rank in lab.report()["ranks"])
        print(
            f"\nafter {elapsed} s and {done} operations: {share * 250:.1f} ms a refresh; "
            f"a whole report takes {(time.monotonic() - began) * 1000:.0f} ms"
        )
