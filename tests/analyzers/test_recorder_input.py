"""A dump is data: bad ones are refused with their cause, and none can crash the reader."""

import copy
import gzip
import json
import os
import pickle
import random

import pytest
from harness import LAGGARD, findings, noted
from recorder import Dumps, as_json, as_pickle

pytestmark = pytest.mark.sanitized
ROUNDS = int(os.environ.get("TEST_FUZZ_ROUNDS", 25))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def sample():
    dumps = Dumps(3, timing=True)
    dumps.group("1", [0, 1])
    dumps.each(times=2).each("_all_gather_base", group="1")
    for rank in dumps.ranks:
        rank.batch("0", [("_reduce_oop", [2]), ("_reduce_oop", [3])])
        rank.batch("0", [(f"send {rank.rank}->{rank.rank}", [2]), (f"recv 0<-{rank.rank}", [2])])
    return dumps.each(but=[2], state="started")


def doubled(times):
    value = [0]
    for _ in range(times):
        value = [value, value]
    return pickle.dumps(value, 2)


def cyclic():
    value = []
    value.append([value])
    return pickle.dumps(value, 2)


GOOD = sample().ranks[0].dump()
BAD_FILES = {
    "code": (lambda: pickle.dumps(GOOD | {"extra": Trap()}, 2), "would run code"),
    "newer code": (lambda: gzip.compress(pickle.dumps(Trap(), 5)), "would run code"),
    "oldest code": (lambda: pickle.dumps(Trap(), 0), "would run code"),
    "wrapped code": (lambda: pickle.dumps(pickle.dumps(Trap()), 4), "would run code"),
    "text pickle": (lambda: pickle.dumps(GOOD, 0), "protocol 2 to 5"),
    "truncated": (lambda: as_pickle(GOOD)[:-9], "truncated pickle"),
    "truncated gzip": (lambda: gzip.compress(as_pickle(GOOD))[:-9], "truncated gzip"),
    "truncated json": (lambda: as_json(GOOD)[:-9], "not valid JSON"),
    "false length": (lambda: b"\x80\x04\x8d" + b"\xff" * 8, "truncated pickle"),
    "far memo": (lambda: b"\x80\x02Nr\xff\xff\xff\xff.", "corrupt pickle"),
    "memo bomb": (lambda: doubled(30), "limit of 1 GiB"),
    "cycle": (cyclic, "contains itself"),
    "deep marks": (lambda: b"\x80\x02" + b"(" * 10**6, "limit of 32 levels"),
    "deep tuples": (lambda: b"\x80\x02N" + b"\x85" * 10**6, "limit of 32 levels"),
    "deep json": (lambda: b'{"a":' + b"[" * 40 + b"]" * 40 + b"}", "limit of 32 levels"),
    "deeper json": (lambda: b'{"a":' + b"[" * 10**5, "limit of 32 levels"),
    "many values": (lambda: b"\x80\x02Nq\x00" + b"h\x00" * 2**23, "8,388,608 values"),
    "many json values": (lambda: b'{"a":[' + b"{}," * 2**21, "8,388,608 values"),
    "gzip bomb": (lambda: gzip.compress(b"{" + b" " * 2**20) * 10**4, "limit of 256 MiB"),
    "many groups": (
        lambda: as_pickle({"pg_config": {str(n): {} for n in range(5000)}}),
        "4,096 process groups",
    ),
    "other data": (lambda: b'{"loss": 1.5}', "not a Laggard trace or a Flight Recorder dump"),
    "too old": (lambda: as_pickle(GOOD["entries"]), "too old"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_refused(lab, case):
    make, message = BAD_FILES[case]
    (lab.folder / "trace_0").write_bytes(make())
    done = lab.run(LAGGARD, "report", "trace_0")
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
    assert not (lab.folder / "ran").exists()


def test_unknown_rank(lab):
    (lab.folder / "trace").write_bytes(as_pickle(GOOD))
    assert "end its name with the rank" in lab.run(LAGGARD, "report", "trace").stderr


def test_a_bad_dump_costs_only_itself(lab):
    (sample().write(lab.traces) / "trace_1").write_bytes(pickle.dumps(Trap()))
    report = lab.report()
    assert findings(report) == [("never-issued", [2])] and noted(report, "would run code")


def test_numbers_with_a_point_and_sizes_that_cannot_be_read(lab):
    sample().write(lab.traces, "{}.json")
    dump = json.loads(as_json(GOOD), parse_int=float)
    dump["entries"][0]["input_sizes"] = [[None]]
    (lab.traces / "0.json").write_text(json.dumps(dump, indent=2))
    report = lab.report()
    assert findings(report) == [("never-issued", [2])] and report["findings"][0]["victims"] == [
        0,
        1,
    ]


def survives(lab, seed):
    done = lab.run(LAGGARD, "report", "--format", "json", lab.traces, timeout=20)
    assert done.returncode in (0, 1, 3) and json.loads(done.stdout)["ranks"], seed


def test_fuzzed_bytes(lab):
    sample().write(lab.traces)
    originals = [as_pickle(GOOD), pickle.dumps(GOOD, 5), as_json(GOOD)]
    for seed in range(ROUNDS):
        noise = random.Random(seed)
        for number in range(40):
            data = bytearray(noise.choice(originals))
            for _ in range(noise.choice([1, 1, 2, 8])):
                at, source = noise.randrange(2, len(data)), noise.randrange(len(data))
                change = noise.choice([b"", noise.randbytes(1), data[source : source + 9]])
                data[at : at + noise.choice([0, 1, 1, 9])] = change
            (lab.traces / f"mutant{number}_0").write_bytes(data)
        survives(lab, seed)


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_fuzzed_values(lab):
    numbers = [0, 1, 2, 3, -1, 2**20, 2**31, 2**60, 2**62 - 1, 2**63 - 1, -(2**63), 2**70]
    texts = ["", "1", "[0, 0, 9999999]", "nccl:coalesced", "nccl:recv 0<-9", "completed", "\0\x1b"]
    others = [None, 0.5, [], {}, [[]], ("1",), ("9", "9"), [[2**62, 8]], True]
    dumps = sample()
    lab.traces.mkdir()
    for seed in range(2 * ROUNDS):
        noise = random.Random(seed)
        extent = noise.choice([{}, {"keep": 5}, {"only_active": True}])
        for rank in dumps.ranks:
            dump = copy.deepcopy(rank.dump(**extent))
            places = list(slots(dump))
            for holder, key in noise.sample(places, noise.choice([1, 4, 12]) if rank.rank else 0):
                alike = numbers if isinstance(holder[key], int) else texts
                holder[key] = noise.choice(noise.choice([alike, alike, others]))
            (lab.traces / f"trace_{rank.rank}").write_bytes(as_pickle(dump))
        survives(lab, seed)
