"""The rules by which timeline-to-trace turns a timeline into a trace. Times are in seconds."""

import gzip
import random

import pytest
from harness import BUILD

HEADER = "dp_rank,stage,rank,step,optype,start_ts,duration"
BEGINNING = 1_700_000_000 * 10**9
# One replica of three stages, on ranks 0, 8 and 16: (optype, start, end).
STEP = [
    [
        ("params-all-gather", 1, 2),
        ("forward-compute", 2, 3),
        ("forward-send", 3, 10),
        ("backward-recv", 3, 10),
        ("backward-compute", 10, 12),
        ("layernorm-grads-all-reduce", 20, 21),
        ("embedding-grads-all-reduce", 21, 25),
        ("grads-reduce-scatter", 26, 28),
        ("optimizer-clip-main-grad", 28, 29),
        ("optimizer", 29, 32),
    ],
    [
        ("params-all-gather", 0, 2),
        ("forward-recv", 2, 4),
        ("backward-compute", 7, 9),
        ("backward-send", 9, 10),
        ("layernorm-grads-all-reduce", 20, 21),
        ("grads-reduce-scatter", 22, 24),
        ("optimizer-clip-main-grad", 24, 29),
        ("optimizer", 29, 30),
    ],
    [
        ("params-all-gather", 0, 2),
        ("backward-compute", 5, 7),
        ("layernorm-grads-all-reduce", 20, 22),
        ("embedding-grads-all-reduce", 22, 25),
        ("grads-reduce-scatter", 25, 27),
        ("optimizer-clip-main-grad", 27, 29),
        ("optimizer", 29, 30),
    ],
]


def lines(steps=(5,)):
    return [HEADER] + [
        f"0,{stage},{8 * stage},{step},{name},{start},{end - start}"
        for step in steps
        for stage, rows in enumerate(STEP)
        for name, start, end in rows
    ]


def convert(lab, data):
    path = lab.folder / "timeline.csv"
    path.write_bytes(data if isinstance(data, bytes) else "\n".join(data).encode())
    return lab.run(BUILD / "tests/tools/timeline-to-trace", path, lab.traces)


def kernels(lab, data):
    """{rank: [(the calls served, start, end)]}"""
    done = convert(lab, data)
    assert done.returncode == 0, done.stderr
    found, calls = {}, {}
    for event in sorted(lab.events(), key=lambda event: event["process"]):
        if event["type"] == "fact":
            found[int(event["text"].removeprefix("RANK="))] = own = []
            calls.clear()
        elif event["type"] == "call" and event["comm"]:
            calls.setdefault(event["batch"], []).append(event["name"])
        elif event["type"] == "kernel":
            times = [(event[edge] - BEGINNING) / 1e9 for edge in ("start", "end")]
            own.append((" ".join(calls[event["launch"]]), *times))
    return found


@pytest.mark.sanitized
def test_the_hidden_wait_moves_into_the_next_collective(lab):
    # The embedding's transfer took 25 - 22, and its later member was ready at 12.
    assert kernels(lab, lines()) == {
        0: [
            ("all-gather", 1, 2),
            ("send receive", 3, 10),
            ("all-reduce", 12, 15),
            ("reduce-scatter", 16, 28),
            ("all-reduce", 28, 29),
        ],
        8: [
            ("all-gather", 0, 2),
            ("receive", 2, 4),
            ("send", 9, 10),
            ("reduce-scatter", 10, 24),
            ("all-reduce", 24, 29),
        ],
        16: [
            ("all-gather", 0, 2),
            ("all-reduce", 7, 15),
            ("reduce-scatter", 15, 27),
            ("all-reduce", 27, 29),
        ],
    }
    assert lab.report()["verdict"] == "healthy"


def test_steps_follow_each_other_with_no_gap_or_overlap(lab):
    # Rank 0 ends at 32 and starts at 1, so the next step's time 0 is 31.
    found = kernels(lab, lines(steps=(1000, 9, 70)))
    assert [start for name, start, _ in found[0] if name == "all-gather"] == [1, 32, 63]
    assert [start for name, start, _ in found[16] if name == "all-gather"] == [0, 31, 62]


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: gzip.compress("\n".join(rows).encode()),
        lambda rows: ("\ufeff" + "\r\n\r\n".join(rows).upper() + "\r\n,,,,,,\r\n").encode(),
        lambda rows: ['"' + '", "'.join(["x", *reversed(row.split(","))]) + '"' for row in rows],
        lambda rows: rows[:1] + random.Random(1).sample(rows[1:], len(rows) - 1),
    ],
    ids=["gzip", "windows", "columns", "shuffled"],
)
def test_the_way_it_was_saved_makes_no_difference(lab, save):
    assert kernels(lab, save(lines((1, 2)))) == kernels(lab, lines((1, 2)))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("0,0,0,5,gc,1", "6 cells"),
        ("0,0,0,5,gc,soon,1", 'start_ts is "soon"'),
        ("0,0,0,5,gc,1,nan", 'duration is "nan"'),
        ("0,0,0,5,gc,1,-1", 'duration is "-1"'),
        ("0,0,0.5,5,gc,1,1", "whole number"),
        ("0,0,0,5,\x1b[2J,1,1", '"\\033[2j" is unknown'),
        ("0,1,0,5,gc,1,1", "another stage or dp_rank on line 2"),
        ("0,1,3,5,gc,1,1", "another rank"),
        ("1,1,3,5,gc,1,1", "has no rows"),
        ("0,2,16,5,forward-send,1,1", "no partner"),
        ("0,1,8,5,embedding-grads-all-reduce,1,1", "no partner"),
        ("0,0,0,6,gc,1,1", "only 1 of the 3 ranks"),
        pytest.param("0" * 5000, "4096 bytes", id="long"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(lab, row, words):
    done = convert(lab, [*lines(), row])
    assert done.returncode == 2
    assert f"line {len(lines()) + 1}: " in done.stderr and words in done.stderr
    assert not lab.traces.exists()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no rows"),
        ([row.replace(",", ";") for row in lines()], "line 1: the header has no column dp_rank"),
        (gzip.compress("\n".join(lines()).encode())[:-4], "truncated gzip"),
    ],
    ids=["empty", "semicolons", "truncated"],
)
def test_a_bad_file_is_refused(lab, data, words):
    done = convert(lab, data)
    assert done.returncode == 2 and words in done.stderr
