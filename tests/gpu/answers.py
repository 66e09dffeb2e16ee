"""Cuts each tool's output down to a cell of the table: what it saw, and which ranks it named."""

import json
import re
import subprocess
import sys

from harness import LAGGARD
from staging import INCIDENTS

HEADINGS = (
    "Incident",
    "At fault",
    "Laggard",
    "`torchfrtrace`",
    "`ncclras`",
    "Laggard on the dumps",
)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def cell(what, ranks):
    ranks = sorted({int(rank) for rank in ranks})
    return what + (": " + ", ".join(map(str, ranks)) if ranks else ""), ranks


def laggard(path):
    text = run(LAGGARD, "report", "--format", "json", path).stdout
    if not text:
        return cell("nothing to read", [])
    report = json.loads(text)
    causes = dict.fromkeys(f"`{finding['cause']}`" for finding in report["findings"])
    ranks = [rank for finding in report["findings"] for rank in finding["culprits"]]
    return cell(" and ".join(causes) or report["verdict"], ranks)


def flight_recorder(folder):
    """Its first complaint: later ones follow from that."""
    saved = folder / "torchfrtrace.txt"
    if not any((folder / "dumps").iterdir()):
        return cell("no dump", [])
    if not saved.exists():
        tool = [sys.executable, "-m", "torch.distributed.flight_recorder.fr_trace"]
        done = run(*tool, "--allow-incomplete-ranks", "--prefix", "rank_", folder / "dumps")
        saved.write_text(done.stdout + done.stderr)
    text = saved.read_text()
    for line in text.splitlines():
        if missing := re.search(r"missing ranks: \{(.*)\}", line):
            return cell("not joining", re.findall(r"\d+", missing[1]))
        if errors := re.findall(r"Culprit rank (\d+); Error type: (\w+)", line):
            return cell(errors[0][1].lower().replace("_", " "), [rank for rank, _ in errors])
        if undecided := re.search(r"missed FR dumps from ranks \((.*?)\)", line):
            return cell("cannot decide; no dump", re.findall(r"\d+", undecided[1]))
    return cell("fails" if "Traceback" in text else "nothing", [])


def ras(folder):
    """Its first error or warning about a communicator."""
    text = (folder / "ncclras.txt").read_text()
    if "Errors" not in text:
        return cell("no answer", [])
    first = re.search(r"^#\S+ \(\w+\) (\w+)\n((?:  .*\n)*)", text, re.MULTILINE)
    if not first:
        return cell("nothing", [])
    return cell(first[1].lower(), re.findall(r"Rank (\d+) ", first[2]))


def print_table(folder, names):
    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    for name in names:
        here, truth = folder / name, INCIDENTS[name]
        answers = [laggard(here / "traces"), flight_recorder(here), ras(here)]
        answers.append(laggard(here / "dumps"))
        cells = [f"**{text}**" if truth and named == truth else text for text, named in answers]
        at_fault = ", ".join(map(str, truth)) or "none"
        print("| " + " | ".join([name, at_fault, *cells]) + " |")
