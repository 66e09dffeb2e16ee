"""Profiles as they are saved, damaged, huge or hostile."""

import gzip
import json
import os
import random

import pytest
from harness import LAGGARD, SANITIZER, noted
from kineto import BASE, HYBRID_GROUPS, Job, data_parallel, event, hybrid

DOCUMENT = Job(2).run(3, data_parallel).document(1)
TEXT = json.dumps(DOCUMENT)


def with_events(text):
    return TEXT.replace('"traceEvents": [', f'"traceEvents": [{text},')


def save(lab, data):
    path = lab.folder / "profile.json"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize(
    "data",
    [
        "\ufeff" + json.dumps(DOCUMENT, indent=2).replace("\n", "\r\n") + "\r\n",
        json.dumps(DOCUMENT, sort_keys=True, separators=(",", ":")),
        json.dumps(DOCUMENT | {"traceEvents": DOCUMENT["traceEvents"][::-1]}),
        TEXT.replace(str(BASE), f"{BASE}.0"),
        gzip.compress(TEXT[:999].encode()) + gzip.compress(TEXT[999:].encode()),
        # Kineto has written Python's file names without escaping their quotes.
        with_events('{"cat": "python_function", "name": "nccl.py({"device": "cpu"})"}'),
        with_events(json.dumps({"name": '\\"]}' * 200_000})),
    ],
    ids=["windows", "sorted", "reversed", "real", "joined gzips", "bare quotes", "escapes"],
)
def test_the_way_it_was_saved_makes_no_difference(lab, data):
    assert lab.events(path=save(lab, data)) == lab.events(path=save(lab, TEXT))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: TEXT[:2000], "is cut short"),
        (lambda: gzip.compress(TEXT.encode())[:-20], "truncated gzip"),
        (lambda: TEXT + TEXT, f"not valid JSON at byte {len(TEXT) + 1}"),
        (lambda: with_events('{"name": "nccl:send", "ts": }'), "not valid JSON at byte"),
        (lambda: with_events("[" * 33 + "]" * 33), "limit of 32 levels"),
        (lambda: gzip.compress(with_events(" " * (17 << 20)).encode(), 1), "limit of 16 MiB"),
        (lambda: json.dumps(DOCUMENT | {"distributedInfo": {}}), "which rank"),
        (lambda: TEXT.replace('"rank": 1', '"rank": 2'), "which rank"),
        (lambda: TEXT.replace("ncclDevKernel", "gemm"), "no NCCL kernel"),
        (
            lambda: TEXT.replace(
                '"pg_config": [',
                '"pg_config": [' + "".join(f'{{"pg_name": "{i}"}},' for i in range(5000)),
            ),
            "4,096 process groups",
        ),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(lab, make, words):
    done = lab.run(LAGGARD, "report", save(lab, make()))
    assert done.returncode == 2
    assert "profile.json" in done.stderr and words in done.stderr


def test_a_file_past_the_size_limit_is_not_read(lab):
    path = save(lab, TEXT)
    os.truncate(path, (8 << 30) + 1)
    assert "limit of 8 GiB" in lab.run(LAGGARD, "report", path).stderr


def test_one_bad_file_does_not_hide_the_others(lab):
    Job(2).run(3, data_parallel).write(lab.traces, ranks=[0])
    (lab.traces / "w1.json").write_text(TEXT[:2000])
    (lab.traces / "config.json").write_text('{"lr": 0.1}')
    report = lab.report()
    assert noted(report, "w1.json is cut short") and not noted(report, "config.json")


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer reserves terabytes of addresses")
def test_memory_does_not_grow_with_unrelated_events(lab):
    others = [
        event("kernel", "gemm", 1, 1, correlation=5),
        event("cuda_runtime", "cudaLaunchKernel", 1, 1, correlation=5),
        event("cpu_op", "aten::mm", 1, 1),
    ]
    path = save(lab, with_events(",".join([json.dumps(others)[1:-1]] * 120_000)))
    assert path.stat().st_size > 32 << 20
    done = lab.run("sh", "-c", 'ulimit -d 8192 && exec "$0" dump "$1"', LAGGARD, path)
    assert done.returncode == 0 and done.stdout.count('"type":"kernel"') == 3


def spoil(node, dice, rate):
    odd = [None, -1, 0, 1, 2, 3, 2**20, 2**53, 4e15, 1e300, "", "[0, 1, ..., 9]", "send", [], {}]
    if dice.random() < rate:
        return dice.choice(odd)
    if isinstance(node, dict):
        return {key: spoil(value, dice, rate) for key, value in node.items()}
    return [spoil(item, dice, rate) for item in node] if isinstance(node, list) else node


@pytest.mark.sanitized
def test_fuzzed_profiles_never_crash_or_show_a_failure(lab):
    lab.traces.mkdir()
    for seed in range(int(os.environ.get("TEST_FUZZ_RUNS", "60"))):
        dice = random.Random(seed)
        job = Job(4, dice.choice(["numbered", "described", "titled"]), HYBRID_GROUPS).run(2, hybrid)
        rate = dice.choice([0, 0.0005, 0.003, 0.02])
        for rank in job.ranks:
            data = bytearray(json.dumps(spoil(job.document(rank), dice, rate)).encode())
            for _ in range(0 if rate else 2):
                at = dice.randrange(len(data))
                data[at : at + dice.randrange(3)] = dice.choice(b'"\\{}[],:09\0\xff').to_bytes(1)
            (lab.traces / f"{rank}.json").write_bytes(data)
        done = lab.run(LAGGARD, "report", lab.traces, timeout=20)
        assert done.returncode in (0, 1, 2, 3) and not done.stdout.startswith("FAILED"), seed
        assert "CRITICAL" not in done.stderr, seed
