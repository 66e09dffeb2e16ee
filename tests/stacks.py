"""What the tests of sites, snapshots and signals share."""

from collections import namedtuple

from harness import BUILD, PROGRAMS, SOURCE, wait_until

TROUBLES = PROGRAMS / "troubles"
TROUBLES_SOURCE = SOURCE / "tests/programs/troubles.c"
MAIN, CALLS_NCCL, CALLED_LAST, HOLDS_GIL, SIGNALLED = 1, 2, 4, 8, 16

Site = namedtuple("Site", "pid identity exact words")


def line_of(path, comment):
    lines = path.read_text().splitlines()
    ends = (f"# {comment}", f"// {comment}")
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(ends))
    return f"{path.name}:{number}"


def sites(lab, path=None, env=None):
    done = lab.run(BUILD / "tests/tools/print-sites", path or lab.traces, env=env, timeout=20)
    assert done.returncode == 0, done.stderr
    return [Site(*line.split("\t")) for line in done.stdout.splitlines()]


def wait_for_events(lab, kind, enough=bool):
    wait_until(lab.segments)
    return wait_until(lambda: enough(events := lab.events(kind)) and events)


def evidence(lab):
    (finding,) = lab.report()["findings"]
    return "\n".join(finding["evidence"])
