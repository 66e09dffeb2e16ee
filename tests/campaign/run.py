#!/usr/bin/env python3
"""Simulates random jobs, gives their traces to `laggard report`, and scores its culprits."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from campaign.case import KINDS, Case, name_of  # noqa: E402

BUILD = Path(os.environ.get("TEST_BUILD", Path(__file__).resolve().parents[2] / "build"))
HELD_OUT = 1_000_000
GOAL = 0.99
COLUMNS = (
    "jobs",
    "exact",
    "innocent",
    "inconclusive",
    "other miss",
    "undecidable",
    "of them exact",
)


def write_trace(case, folder):
    tool = BUILD / "tests/tools/write-trace"
    subprocess.run([tool, folder], input=case.trace(), text=True, check=True)


def laggard_report(folder, form):
    command = [BUILD / "laggard", "report", "--format", form, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if done.returncode not in (0, 1, 2, 3):
        sys.exit(f"laggard report ended with {done.returncode} on {folder}\n{done.stderr}")
    return done.stdout


def judge(case, report):
    named = {rank for finding in report["findings"] for rank in finding["culprits"]}
    if named - case.culprits:
        return "innocent"
    if named == case.culprits and report["verdict"] == ("healthy" if case.is_healthy else "failed"):
        return "exact"
    return "inconclusive" if report["verdict"] == "inconclusive" else "other miss"


def try_seed(seed):
    case = Case(seed)
    with tempfile.TemporaryDirectory(prefix=f"campaign-{seed}-") as folder:
        write_trace(case, folder)
        # Where every trace was lost whole, there is nothing to read.
        text = laggard_report(folder, "json") or '{"verdict": "inconclusive", "findings": []}'
    report = json.loads(text)
    return case, report, judge(case, report)


def print_table(rows):
    print(f"| {'Fault':22} | " + " | ".join(COLUMNS) + " |")
    print("|" + "---|" * (len(COLUMNS) + 1))
    for name, row in rows.items():
        print(f"| {name:22} | " + " | ".join(f"{row[c]:{len(c)}}" for c in COLUMNS) + " |")


def campaign(seeds, jobs, only, lists_misses):
    """Runs seeds until `jobs` of them were decidable."""
    rows, doubts = defaultdict(Counter), Counter()
    for seed in seeds:
        if sum(row["jobs"] for row in rows.values()) - doubts.total() == jobs:
            break
        if only and name_of(seed) not in only:
            continue
        case, report, outcome = try_seed(seed)
        rows[case.name].update(["jobs", outcome])
        if case.doubts:
            rows[case.name].update(["undecidable"] + ["of them exact"] * (outcome == "exact"))
            doubts[case.doubts[0]] += 1
        if lists_misses and outcome != "exact" and (outcome == "innocent" or not case.doubts):
            said = [(finding["cause"], finding["culprits"]) for finding in report["findings"]]
            print(
                f"seed {seed}: {outcome}: {'+'.join(case.kinds)} {sorted(case.culprits)}"
                f" of {case.job.plan.size}, lost {case.loss}; {report['verdict']} {said}",
                flush=True,
            )
    total = sum(rows.values(), Counter())
    print_table(dict(sorted(rows.items())) | {"all": total})
    decidable = total["jobs"] - total["undecidable"]
    decided = total["exact"] - total["of them exact"]
    print(f"\nExact culprits in {total['exact']} of all {total['jobs']} jobs.")
    print(f"Exact culprits in {decided} of the {decidable} that a trace can decide.")
    crashes = rows["host-crash"]
    crashed, named = (
        crashes["jobs"] - crashes["undecidable"],
        crashes["exact"] - crashes["of them exact"],
    )
    print(f"Without crashed hosts, in {decided - named} of {decidable - crashed}.")
    print(f"Undecidable: {total['undecidable']} {dict(doubts)}.")
    print(f"An innocent rank was blamed in {total['innocent']}.")
    return decided >= GOAL * decidable and not total["innocent"]


def explain(seed, folder):
    case = Case(seed)
    write_trace(case, folder)
    print(case.describe(), f"trace: {folder}", laggard_report(folder, "text"), sep="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="how many that a trace can decide")
    parser.add_argument("--first", type=int, default=0, help="the first seed, within its range")
    parser.add_argument("--held-out", action="store_true", help="use seeds kept from tuning")
    rows = [*KINDS, "two faults"]
    parser.add_argument("--only", nargs="+", choices=rows, metavar="FAULT", help="rows to run")
    parser.add_argument("--explain", type=int, metavar="SEED", help="keep and explain one trace")
    options = parser.parse_args()
    if options.explain is not None:
        explain(options.explain, tempfile.mkdtemp(prefix=f"campaign-{options.explain}-"))
        return 0
    seeds = range(HELD_OUT, 2 * HELD_OUT) if options.held_out else range(HELD_OUT)
    met = campaign(seeds[options.first :], options.jobs, options.only, not options.held_out)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
