#!/usr/bin/env python3
"""Simulates slow and healthy jobs, gives their traces to `laggard report`, and scores it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from scoring import Score, judge, print_table
from simulation import BUILD, KINDS, Simulator, culprits_by_cause

HELD_OUT = 1_000_000
CURVE = (0.02, 0.04, 0.06, 0.08, 0.10, 0.12, 0.15, 0.20)
CURVE_KINDS = (
    *("slow-gpu", "slow-loader", "slow-link", "slow-adapter", "rotating-pause"),
    *("data-imbalance", "heavy-stage", "uniform-slowdown", "slow-transport"),
)


def laggard_report(folder, form):
    command = [BUILD / "laggard", "report", "--format", form, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode not in (0, 1, 3):
        sys.exit(f"laggard report ended with {done.returncode} on {folder}\n{done.stderr}")
    return done.stdout


def try_seed(simulator, seed, **choices):
    with tempfile.TemporaryDirectory(prefix=f"slowdown-{seed}-") as folder:
        truth = simulator.run(seed, folder, **choices)
        return truth, json.loads(laggard_report(folder, "json"))


def try_seeds(simulator, seeds, **choices):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from pool.map(lambda seed: try_seed(simulator, seed, **choices), seeds)


def describe(truth):
    plan = truth["plan"]
    return (
        f"{truth['kind']} {culprits_by_cause(truth['faults'])} "
        f"{truth['slowdown_at_fault']:.2f}x {truth['when']}; {plan['work']} "
        f"t{plan['tensor']} d{plan['data']} p{plan['stages']}, {plan['gradients']}, "
        f"sync {plan['sync_every']}"
    )


def campaign(simulator, seeds, lists_misses, **choices):
    score = Score()
    for seed, (truth, report) in zip(seeds, try_seeds(simulator, seeds, **choices), strict=True):
        outcome = score.add(truth, report)
        if lists_misses and outcome != "exact":
            said = str(culprits_by_cause(report["findings"]))[:120]
            print(f"seed {seed}: {outcome}: {describe(truth)}; said {said}", flush=True)
    score.show()
    return score.meets_goal()


def curve(simulator, seeds, kinds, most_ranks):
    """Percent exact at each slowdown, and how many jobs had an innocent rank blamed."""
    rows, innocents = [], [0] * len(CURVE)
    for kind in kinds:
        rows.append([kind])
        for column, slowdown in enumerate(CURVE):
            choices = {"kind": kind, "slowdown": slowdown, "most_ranks": most_ranks}
            outcomes = [judge(*tried) for tried in try_seeds(simulator, seeds, **choices)]
            rows[-1].append(f"{outcomes.count('exact') / len(seeds):.0%}")
            innocents[column] += outcomes.count("innocent")
    heads = [f"Exact, of {len(seeds)}", *(f"{slowdown:.0%}" for slowdown in CURVE)]
    print_table(heads, [*rows, ["jobs that blame an innocent", *innocents]])


def explain(simulator, seed, **choices):
    folder = tempfile.mkdtemp(prefix=f"slowdown-{seed}-")
    truth = simulator.run(seed, folder, **choices)
    steps = " ".join(f"{1000 * seconds:.0f}" for seconds in truth.pop("steps"))
    parts = [describe(truth), json.dumps(truth), f"steps, ms: {steps}", f"trace: {folder}"]
    print(*parts, laggard_report(folder, "text"), sep="\n\n")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, help="1,000, or 20 for each point of the curve")
    parser.add_argument("--first", type=int, default=0, help="the first seed, within its range")
    parser.add_argument("--held-out", action="store_true", help="use seeds kept from tuning")
    parser.add_argument("--kind", choices=KINDS, help="give every job this fault")
    parser.add_argument("--slowdown", type=float, help="0.1 makes each fault cost 10%%")
    parser.add_argument("--most-ranks", type=int, help="leave out larger jobs; at least 16")
    parser.add_argument("--curve", action="store_true", help="detection from 2%% to 20%%")
    parser.add_argument("--explain", type=int, metavar="SEED", help="keep and explain one trace")
    return parser.parse_args()


def main():
    options = parse_options()
    choices = {name: getattr(options, name) for name in ("kind", "slowdown", "most_ranks")}
    seeds = range(HELD_OUT, 2 * HELD_OUT) if options.held_out else range(HELD_OUT)
    seeds = seeds[options.first :][: options.jobs or (20 if options.curve else 1000)]
    with tempfile.TemporaryDirectory() as folder:
        simulator = Simulator(folder)
        if options.explain is not None:
            explain(simulator, options.explain, **choices)
        elif options.curve:
            kinds = [options.kind] if options.kind else CURVE_KINDS
            curve(simulator, seeds, kinds, options.most_ranks)
        else:
            return 0 if campaign(simulator, seeds, not options.held_out, **choices) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
