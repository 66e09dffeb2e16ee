"""Buffer hazards and payload checks that the scenarios cannot stage, on synthetic traces."""

import random

import pytest
from harness import findings, noted
from synthetic import Job, write_events

pytestmark = pytest.mark.sanitized

MIB = 1 << 20
BASE = 0x7F0000000000
PLAIN, SHAREABLE = 0, 4
# Name: the ids of the function and of its operation.
FUNCTIONS = {
    "all-reduce": (1, 1),
    "all-gather": (2, 2),
    "reduce-scatter": (3, 3),
    "all-to-all": (4, 4),
    "broadcast": (5, 5),
    "gather": (7, 7),
    "scatter": (8, 8),
    "send": (9, 9),
    "receive": (10, 10),
    "group-start": (11, 11),
    "group-end": (12, 12),
    "ncclCommRegister": (18, 18),
    "ncclCommDeregister": (19, 19),
    "ncclCommWindowRegister": (30, 18),
}


class Script:
    """Every rank does the same, unless a value is a function of the rank."""

    def __init__(self, size=2, version="2.30.7"):
        self.job, self.now, self.calls, self.batch, self.numbers = Job(size), 0.01, 0, 0, {}
        self.add("fact", kind=0, text=f"nccl={version}")
        for name, (number, operation) in FUNCTIONS.items():
            self.add("function", id=number, operation=operation, text=name)

    def add(self, record, /, **fields):
        self.now += 0.001
        for rank in self.job.ranks:
            own = {key: value(rank) if callable(value) else value for key, value in fields.items()}
            self.job.add(rank, record, self.now, **own)

    def map(self, offset, size, kind=SHAREABLE):
        handle = 0x100 + offset // MIB if kind == SHAREABLE else 0
        self.add("mapped", address=BASE + offset, size=size, kind=kind, handle=handle)

    def unmap(self, offset, size):
        self.add("unmapped", address=BASE + offset, size=size, caller=0x1234)

    def call(self, name, during=lambda: None, output=0, check=None, **fields):
        self.calls += 1
        call = (1 << 40) + self.calls
        self.batch = call if name == "group-start" else self.batch
        if FUNCTIONS[name][1] <= 10:
            channel = name if name in ("send", "receive") else "collective"
            fields["number"] = self.numbers[channel] = self.numbers.get(channel, 0) + 1
        if check:
            self.add("check", id=self.calls, call=call, period=1, **check)
        function, batch = FUNCTIONS[name][0], self.batch or call
        self.add("call", id=call, batch=batch, function=function, comm=1, caller=0x99, **fields)
        during()
        self.add("result", id=call, output=output)
        self.batch = 0 if name == "group-end" else self.batch

    def exchange(self, send, receive, count, during=lambda: None):
        self.call("group-start")
        self.call("send", send=BASE + send, count=count, peer=lambda rank: 1 - rank)
        self.call("receive", receive=BASE + receive, count=count, peer=lambda rank: 1 - rank)
        self.call("group-end", during)

    def report(self, lab):
        return lab.report(self.job.end(self.now + 0.1).write(lab.traces))


def causes(report):
    return [cause for cause, _ in findings(report)]


@pytest.mark.parametrize(
    ("second", "kind", "overruns"),
    [(MIB, SHAREABLE, False), (2 * MIB, SHAREABLE, True), (MIB, PLAIN, True)],
)
def test_buffer_may_cross_only_into_an_adjoining_segment(lab, second, kind, overruns):
    script = Script()
    script.map(0, MIB, kind)
    script.map(second, MIB, kind)
    script.call("all-reduce", send=BASE, receive=BASE, count=MIB + 1)
    assert causes(script.report(lab)) == ["buffer-overrun"] * overruns


def test_memory_that_was_never_seen_is_not_judged(lab):
    script = Script()
    script.call("all-reduce", send=BASE, receive=BASE, count=1 << 40)
    assert causes(script.report(lab)) == []


def test_a_lost_record_may_hide_the_next_segment(lab):
    script = Script()
    script.map(0, MIB)
    script.call("all-reduce", send=BASE, receive=BASE, count=MIB + 1)
    script.add("loss", cause=0, total=1)
    report = script.report(lab)
    assert causes(report) == [] and noted(report, "up to the first lost record")


@pytest.mark.parametrize(("name", "wide"), [("gather", "receive"), ("scatter", "send")])
def test_only_the_roots_wide_buffer_counts(lab, name, wide):
    script = Script(4)
    script.map(0, 100, PLAIN)
    script.map(MIB, 399, PLAIN)
    narrow = "send" if wide == "receive" else "receive"
    script.call(name, count=100, peer=3, **{narrow: BASE, wide: BASE + MIB})
    assert findings(script.report(lab)) == [("buffer-overrun", [3])]


@pytest.mark.parametrize(
    ("name", "send", "receive", "legal"),
    [
        ("all-reduce", 0, 0, True),
        ("all-reduce", 0, 99, False),
        ("all-reduce", 0, 100, True),
        ("all-to-all", 0, 0, False),
        ("all-to-all", 0, 200, True),
    ],
)
def test_overlap_within_a_collective(lab, name, send, receive, legal):
    script = Script()
    script.call(name, send=BASE + send, receive=BASE + receive, count=100)
    assert causes(script.report(lab)) == ["buffer-overlap"] * (not legal)


@pytest.mark.parametrize("seed", range(12))
def test_overlap_within_a_group_agrees_with_brute_force(lab, seed):
    chance = random.Random(seed)
    messages = [(name, chance.randrange(70)) for name in ["send", "receive"] * 2]
    chance.shuffle(messages)
    script = Script()
    script.call("group-start")
    for name, offset in messages:
        script.call(name, count=10, peer=lambda rank: 1 - rank, **{name: BASE + offset})
    script.call("group-end")
    clash = any(
        i != j and a[0] == "receive" and abs(a[1] - b[1]) < 10
        for i, a in enumerate(messages)
        for j, b in enumerate(messages)
    )
    assert causes(script.report(lab)) == ["buffer-overlap"] * clash


@pytest.mark.parametrize("reused", [False, True])
def test_freed_registration_is_certain_once_it_is_used_again(lab, reused):
    script = Script()
    script.map(0, MIB)
    script.call("ncclCommWindowRegister", send=BASE, count=MIB, output=0x50)
    script.unmap(0, MIB)
    script.map(0, MIB)
    script.call("all-reduce", send=BASE if reused else 64, receive=BASE if reused else 64, count=8)
    script.call("ncclCommDeregister", receive=0x50)
    (finding,) = script.report(lab)["findings"]
    assert finding["cause"] == "freed-while-registered"
    assert finding["confidence"] == ("certain" if reused else "possible")


@pytest.mark.parametrize("withdrawn", [False, True])
def test_window_made_in_a_group_has_no_handle_on_record(lab, withdrawn):
    script = Script()
    script.map(0, MIB)
    script.call("group-start")
    script.call("ncclCommWindowRegister", send=BASE, count=MIB, output=0xBAD)
    script.call("group-end")
    script.call("all-reduce", send=BASE, receive=BASE, count=8)
    if withdrawn:
        script.call("ncclCommDeregister", receive=0x50)
    script.unmap(0, MIB)
    assert causes(script.report(lab)) == ["freed-while-registered"] * (not withdrawn)


@pytest.mark.parametrize(("version", "split"), [("2.28.9", True), ("2.32.3", False)])
@pytest.mark.parametrize("peer_is_a_thread", [False, True])
def test_registered_segments_outside_a_graph(lab, version, split, peer_is_a_thread):
    script = Script(version=version)

    def open_first_segment():
        script.add("lookup", address=BASE + 100)
        if peer_is_a_thread:
            script.add("mapped", address=64 * MIB, size=MIB, kind=4, handle=0x100, internal=1)
        else:
            script.add("share", handle=0x100)

    script.map(0, MIB)
    script.map(MIB, MIB)
    script.call("ncclCommRegister", send=BASE, count=2 * MIB, output=0x50)
    script.exchange(0, 100, 8, open_first_segment)
    script.exchange(0, MIB, 8)
    script.call("ncclCommDeregister", receive=0x50)
    assert causes(script.report(lab)) == ["split-registration"] * split


def checked(script, name, inputs, outputs, nans=lambda rank: 0, output_nans=0):
    script.call(name, send=BASE, receive=BASE + MIB, count=8, check={"inputs": 1, "outputs": 1})
    script.add("checksum", check=script.calls, run=1, part=0, sum=inputs, nans=nans)
    script.add("checksum", check=script.calls, run=1, part=1, sum=outputs, nans=output_nans)


@pytest.mark.parametrize(
    ("name", "outputs", "culprits"),
    [
        ("all-reduce", [5, 5, 5, 5], None),
        ("all-reduce", [6, 5, 5, 5], [0]),
        ("all-reduce", [6, 6, 5, 5], []),
        ("all-gather", [10, 10, 10, 10], None),
        ("all-gather", [9, 9, 9, 10], [0, 1, 2]),
        ("all-gather", [9, 9, 9, 9], []),
        ("reduce-scatter", [1, 2, 3, 4], None),
    ],
)
def test_who_is_named_for_a_wrong_output(lab, name, outputs, culprits):
    script = Script(4)
    checked(script, name, lambda rank: rank + 1, outputs.__getitem__)
    expected = [] if culprits is None else [("corrupt-payload", culprits)]
    assert findings(script.report(lab)) == expected


def test_output_of_an_aborted_operation_is_no_corruption(lab):
    script = Script(4)
    script.job.call(1, 1, "abort", script.now + 0.0035)
    checked(script, "all-reduce", 1, lambda rank: rank == 0)
    assert "corrupt-payload" not in causes(script.report(lab))


@pytest.mark.parametrize(("makers", "culprits"), [([1], [1]), ([0, 1, 2, 3], [])])
def test_rank_that_was_sent_a_nan_is_not_its_source(lab, makers, culprits):
    script = Script(4)
    checked(script, "all-reduce", 1, 1, lambda rank: int(rank in makers), output_nans=1)
    checked(script, "all-reduce", 1, 1, 8, output_nans=8)
    assert findings(script.report(lab)) == [("nan-payload", culprits)]


def test_sampled_nan_blames_nobody_where_it_could_have_spread_unseen(lab):
    script = Script(4)
    checked(script, "reduce-scatter", 1, 1, lambda rank: int(rank == 1))
    events = script.job.end(script.now + 0.1).all_events()
    sampled = [event | {"period": 10} if event["type"] == "check" else event for event in events]
    report = lab.report(write_events(sampled, lab.traces))
    assert (
        findings(report) == [("nan-payload", [])] and "rank 1" in report["findings"][0]["summary"]
    )
