"""Compares reports with the simulator's truth."""

import statistics
from collections import Counter, defaultdict

from simulation import culprits_by_cause, ordinary_steps

OUTCOMES = ("exact", "innocent", "wrong class", "incomplete", "silent", "inconclusive", "alarm")
SIZES = (16, 64, 256, 1024)


def ranks_in(causes):
    return {rank for ranks in causes.values() for rank in ranks}


def judge(truth, report):
    wanted, said = culprits_by_cause(truth["faults"]), culprits_by_cause(report["findings"])
    if report["verdict"] == "inconclusive":
        return "inconclusive"
    if not wanted:
        return "alarm" if said or report["verdict"] != "healthy" else "exact"
    if ranks_in(said) - ranks_in(wanted):
        return "innocent"
    if not said:
        return "silent"
    # Any link of the ring could be the slow one, so the right answer may name none.
    if truth["kind"] == "ring-link" and set(said) <= {"slow-link", "slow-transport"}:
        return "exact"
    if said == wanted and report["verdict"] == "slow":
        return "exact"
    return "incomplete" if set(said) <= set(wanted) else "wrong class"


def errors(truth, report):
    """Yields (measure, error). The error is None where the report gives no figure."""

    def relative(said, true):
        return 100 * (said / true - 1) if said else None

    steps, trains = report.get("steps") or {}, truth["plan"]["work"] != "serving"
    if trains and truth["when"] == "throughout":
        for average in (statistics.median, statistics.mean):
            error = relative(steps.get("seconds"), average(ordinary_steps(truth)))
            yield f"Step time against the {average.__name__}, %", error
    if trains:
        count = steps.get("count")
        yield "Number of steps", count - len(truth["steps"]) if count else None
    if not truth["faults"] or judge(truth, report) != "exact":
        return
    if trains and truth["when"] in ("from a step", "intermittent"):
        since = report["findings"][0].get("since_step")
        yield "Onset, steps", None if since is None else since - truth["onset"]
    said, overall = report.get("slowdown"), report.get("run_slowdown")
    yield "Slowdown of the whole run, %", relative(overall, truth["slowdown"])
    yield "Slowdown while the fault acts, %", relative(said, truth["slowdown_at_fault"])


def print_table(heads, rows):
    rows = [[str(cell) for cell in row] for row in [heads, *rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for first, *rest in rows:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print("| " + " | ".join(cells) + " |")
    print()


class Score:
    def __init__(self):
        self.tables = defaultdict(lambda: defaultdict(Counter))
        self.errors = defaultdict(list)
        self.total, self.healthy = Counter(), Counter()

    def add(self, truth, report):
        outcome, plan = judge(truth, report), truth["plan"]
        rows = {
            "Kind": truth["kind"],
            "Ranks": f"up to {next(size for size in SIZES if plan['ranks'] <= size):4}",
            "Work": plan["work"],
            "When": truth["when"] if truth["faults"] else "never",
        }
        for table, row in rows.items():
            self.tables[table][row][outcome] += 1
        self.total[outcome] += 1
        self.healthy[outcome] += not truth["faults"]
        for measure, error in errors(truth, report):
            self.errors[measure].append(error)
        return outcome

    def meets_goal(self):
        return (
            self.total["exact"] >= 0.99 * self.total.total()
            and self.healthy["alarm"] <= 0.002 * self.healthy.total()
        )

    def error_rows(self):
        for measure, found in sorted(self.errors.items()):
            signed = [error for error in found if error is not None] or [float("nan")]
            sizes = sorted(map(abs, signed))
            ranked = [sizes[int(share * (len(sizes) - 1))] for share in (0.5, 0.9, 0.99, 1)]
            figures = [f"{figure:.2f}" for figure in [statistics.median(signed), *ranked]]
            yield [measure, len(found), found.count(None), *figures]

    def show(self):
        for name, table in self.tables.items():
            rows = [[key, n.total(), *(n[o] for o in OUTCOMES)] for key, n in sorted(table.items())]
            print_table([name, "jobs", *OUTCOMES], rows)
        heads = ["Error", "jobs", "no figure", "bias", "median", "90%", "99%", "worst"]
        print_table(heads, self.error_rows())
        print(f"Exact culprits and class in {self.total['exact']} of {self.total.total()} jobs.")
        print(f"False alarms in {self.healthy['alarm']} of {self.healthy.total()} healthy jobs.")
