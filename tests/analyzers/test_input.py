"""Bad input gets a clear message, and whatever is readable is still used."""

import gzip
import json
import os
import random
import shutil

import pytest
from harness import FIXTURES, LAGGARD, findings, noted, operations
from synthetic import Job, write_events
from watching import HEADER, frames_of

pytestmark = pytest.mark.sanitized


@pytest.fixture
def segments(lab):
    job = Job(4)
    job.end(job.steps(300, gpu=lambda rank, step: 0.02 if rank == 2 else 0.01)).write(lab.traces)
    return lab.segments()


@pytest.mark.parametrize("command", ["report", "dump"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("folder", "holds no trace"),
        ("pipe", "not a regular file"),
        (b"", "is empty"),
        (b"a log, not a trace\n" * 9, "not a Laggard trace"),
        (gzip.compress(b"x", mtime=0), "gzipped"),
        pytest.param(b"\x5c\x2a\x4d\x18\x34\0\0\0LGRD" * 10**6, "limit of 1000", id="magic"),
    ],
)
def test_nothing_readable(lab, command, content, message):
    path = lab.folder / "input"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content:
        (os.mkdir if content == "folder" else os.mkfifo)(path)
    done = lab.run(LAGGARD, command, path)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["nonsense"],
        ["report", "--format", "xml"],
        ["report", "--bogus"],
        ["dump"],
        ["report", "traces", "--job", "1"],
        ["report", "traces", "-o", "/dev/full"],
    ],
)
def test_bad_usage(lab, segments, arguments):
    done = lab.run(LAGGARD, *arguments)
    assert done.returncode == 2 and done.stderr


def test_truncated_file(lab, segments):
    segments[0].write_bytes(segments[0].read_bytes()[:-200])
    report = lab.report()
    assert noted(report, "is truncated") and noted(report, "Rank 0: the trace has no end")
    assert findings(report) == [("slow-gpu", [2])] and 200 < operations(report)[0] <= 300


def test_corrupt_frame_costs_only_itself(lab, segments):
    data = bytearray(segments[1].read_bytes())
    data[len(data) // 2] ^= 0xFF
    segments[1].write_bytes(data)
    report = lab.report()
    assert noted(report, "is corrupt from byte") and noted(report, "Rank 1: records were lost")
    assert findings(report) == [("slow-gpu", [2])] and operations(report)[1] == 300


def test_empty_file_among_good_ones(lab, segments):
    segments[3].write_bytes(b"")
    report = lab.report()
    assert noted(report, "is empty") and noted(report, "Only 3 of 4 ranks")
    assert findings(report) == [("slow-gpu", [2])]


def test_renamed_nested_and_repeated_files_change_nothing(lab, segments):
    before = lab.report()
    (lab.traces / "host/copy").mkdir(parents=True)
    shutil.copy(segments[0], lab.traces / "host/copy")
    segments[1].rename(lab.traces / "host/RENAMED.LGT")
    assert lab.report() == lab.report(lab.traces, segments[2]) == before


def test_output_file_and_default_directory(lab, segments):
    env = {"LAGGARD_DIR": lab.traces}
    assert lab.run(LAGGARD, "report", "--format=JSON", "-o", "out", env=env).returncode == 1
    assert json.loads((lab.folder / "out").read_text()) == lab.report()


def test_text_from_a_trace_stays_text(lab):
    host = '\x1b[2J\n"%s\u202e\x9b'
    job = Job(2, host=host)
    job.end(job.steps(60, gpu=lambda rank, step: 0.01 + 0.01 * rank)).write(lab.traces)
    assert lab.report()["ranks"][0]["host"] == host
    assert '(?[2J?"%s??)' in lab.text_report()


@pytest.mark.parametrize("fixture", ["graph-hang", "ddp-killed", "mixed"])
def test_fuzzed_records_never_crash_the_analyzers(lab, fixture):
    original = lab.events(path=FIXTURES / "v1" / fixture)
    extremes = [0, 1, -1, 2, 7, 2**20, 2**31, 2**40 + 1, 2**61, 2**62 - 1, 2**63 - 1, -(2**63)]
    for seed in range(int(os.environ.get("TEST_FUZZ_ROUNDS", 25))):
        noise = random.Random(seed)
        events = [dict(event) for event in original if noise.random() > 0.01]
        by_type = {}
        for event in events:
            by_type.setdefault(event["type"], []).append(event)
        for _ in range(noise.choice([1, 5, 40])):
            event = noise.choice(noise.choice(list(by_type.values())))
            field = noise.choice([key for key in event if key not in ("type", "process", "text")])
            event[field] = noise.choice(extremes)
        folder = write_events(events, lab.folder / str(seed))
        done = lab.run(LAGGARD, "report", "--format", "json", folder, timeout=20)
        assert done.returncode in (0, 1, 3) and json.loads(done.stdout)["ranks"], seed
        shutil.rmtree(folder)


def with_field(frame, index, value):
    """The frame with one field of its header changed, under a checksum that is right."""
    fields = list(HEADER.unpack_from(frame))
    fields[index] = value
    header, checksum = HEADER.pack(*fields)[:-4], 0xCBF29CE484222325
    for byte in header:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return header + checksum.to_bytes(8, "little")[:4] + frame[HEADER.size :]


def test_fuzzed_files_never_crash_the_readers(lab):
    paths = sorted((FIXTURES / "v1/ddp-killed").iterdir())
    originals = {path.name: [frame for frame, _ in frames_of(path)] for path in paths}
    extremes = {1: 2**16, 2: 2**16, 3: 2**32, 4: 2**32, 5: 2**64, 6: 2**64, 7: 2**62, 8: 2**62}
    lab.traces.mkdir()
    for seed in range(int(os.environ.get("TEST_FUZZ_ROUNDS", 25))):
        noise = random.Random(seed)
        for name, original in originals.items():
            frames = original + noise.sample(original, 1)
            place, (index, limit) = noise.randrange(len(frames)), noise.choice([*extremes.items()])
            frames[place] = with_field(frames[place], index, noise.choice([0, 1, 3, limit - 1]))
            data = bytearray(b"".join(frames))
            at = noise.randrange(len(data))
            data[at : at + noise.choice([0, 1, 99])] = noise.randbytes(noise.choice([0, 1, 99]))
            (lab.traces / name).write_bytes(data)
        quick = ("--patience", "0.001", "--linger", "0", "--interval", "0.001")
        for command in (("report",), ("watch", *quick)):
            done = lab.run(LAGGARD, *command, lab.traces, timeout=20)
            assert done.returncode in (0, 1, 3) and "could not" not in done.stderr, seed
