"""Builds traces by hand, for jobs that one machine cannot stage. Times are in seconds."""

import json
import subprocess
from collections import Counter

from harness import BUILD

EPOCH = 1_700_000_000
OPERATIONS = {
    "all-reduce": 1,
    "all-gather": 2,
    "broadcast": 5,
    "send": 9,
    "receive": 10,
    "abort": 16,
}
EXIT, VANISHED = 1, 2
TIME_FIELDS = {"kernel": ("time", "start", "end"), "wait": ("time", "since")}


def write_events(events, folder):
    lines = "".join(json.dumps(event) + "\n" for event in events)
    subprocess.run([BUILD / "tests/tools/write-trace", folder], input=lines, text=True, check=True)
    return folder


def shift_clocks(events, skew_of):
    """`skew_of` gives a process's (offset in seconds, drift), and each gets a host of its own."""
    first = min(event["time"] for event in events)
    for event in events:
        offset, drift = skew_of(event["process"])
        if event["type"] == "process":
            event["boot"] = event["process"]
        for field in TIME_FIELDS.get(event["type"], ("time",)):
            if event[field]:
                event[field] += round(offset * 1e9 + (event[field] - first) * drift)
    return events


class Job:
    def __init__(self, size, key=1, start=0.0, launcher_ranks=True, host="node{}"):
        self.ranks, self.key, self.start = range(size), key, start
        self.events = {rank: [] for rank in self.ranks}
        self.ids, self.numbers, self.comms = Counter(), Counter(), []
        for rank in self.ranks:
            self.add(
                rank, "process", 0, pid=100 + rank, boot=1 + rank, spooled=1, text=host.format(rank)
            )
            self.add(rank, "gpu_clock", 0, clock=2)
            if launcher_ranks:
                self.add(rank, "fact", 0, kind=1, text=f"RANK={rank}")
            for name, operation in OPERATIONS.items():
                self.add(rank, "function", 0, id=operation, operation=operation, text=name)
        self.world = self.comm(self.ranks)

    def nanos(self, time):
        return EPOCH * 10**9 + round((self.start + time) * 1e9)

    def add(self, rank, kind, time, /, **fields):
        process = hex(1000 * self.key + rank)
        self.events[rank].append(
            {"type": kind, "process": process, "time": self.nanos(time)} | fields
        )

    def comm(self, members):
        """Every job's communicators have the same unique ids, as under NCCL_COMM_ID."""
        self.comms.append(list(members))
        number = len(self.comms)
        for place, rank in enumerate(members):
            self.add(rank, "comm", 0, id=number, key=number, rank=place, size=len(members), ready=1)
        return number

    def call(self, rank, comm, name, time, **fields):
        self.ids[rank] += 1
        call = (1 << 40) + self.ids[rank]
        self.add(
            rank, "call", time, id=call, batch=call, function=OPERATIONS[name], comm=comm, **fields
        )
        self.add(rank, "result", time + 2e-6, id=call)
        return call

    def op(self, rank, comm, name, time, start=None, end=None, peer=0, count=256, datatype=7):
        """With no start the kernel stays queued, and with no end it stays running."""
        channel = (rank, comm, name, peer) if name in ("send", "receive") else (rank, comm)
        self.numbers[channel] += 1
        fields = {
            "number": self.numbers[channel],
            "peer": peer,
            "count": count,
            "datatype": datatype,
        }
        call = self.call(rank, comm, name, time, **fields)
        self.add(rank, "launch", time + 1e-6, id=call, batch=call, clocks=2)
        if end is not None:
            self.add(
                rank,
                "kernel",
                end + 1e-5,
                clock=2,
                launch=call,
                start=self.nanos(start),
                end=self.nanos(end),
            )
        elif start is not None:
            self.add(rank, "running", start + 1e-5, launch=call)

    def all_reduce(self, comm, issued, ready):
        """Runs one to its end, which it returns. Both arguments map a rank to a time."""
        members = self.comms[comm - 1]
        starts = {rank: max(issued(rank), ready(rank)) + 5e-6 for rank in members}
        end = max(starts.values()) + 1e-3
        for rank in members:
            self.op(rank, comm, "all-reduce", issued(rank), starts[rank], end)
        return end

    def steps(self, count, gpu=lambda rank, step: 0.01, host=lambda rank, step: 1e-4):
        now = 0.1
        for step in range(count):
            issued = {rank: now + host(rank, step) for rank in self.ranks}
            ready = {rank: issued[rank] + gpu(rank, step) for rank in self.ranks}
            now = self.all_reduce(self.world, issued.get, ready.get)
        return now

    def end(self, time, ranks=None, how=EXIT, status=0):
        for rank in self.ranks if ranks is None else ranks:
            self.add(rank, "end", time, how=how, status=status)
        return self

    def all_events(self):
        return [
            e for events in self.events.values() for e in sorted(events, key=lambda e: e["time"])
        ]

    def write(self, folder):
        return write_events(self.all_events(), folder)


MORE_FUNCTIONS = {  # name: id, operation
    "reduce-scatter": (3, 3),
    "ncclGroupStart": (11, 11),
    "ncclGroupEnd": (12, 12),
    "ncclCommInitRank": (14, 14),
    "ncclCommDestroy": (15, 15),
    "ncclCommSplit": (30, 14),
}


class StagedJob(Job):
    """Adds groups, creations, graphs, threads, buffers and call sites."""

    def __init__(self, size, **options):
        super().__init__(size, **options)
        self.functions = OPERATIONS | {name: id for name, (id, _) in MORE_FUNCTIONS.items()}
        for rank in self.ranks:
            for name, (id, operation) in MORE_FUNCTIONS.items():
                self.add(rank, "function", 0, id=id, operation=operation, text=name)
            for thread in (1, 2):
                self.add(rank, "thread", 0, number=thread, tid=10 * thread)
            self.add(rank, "module", 0, base=0, start=1, end=1 << 20, text=" /job")
            for site in (1, 2):
                self.add(rank, "site", 0, id=site, text=f"{site}000")

    def enter(self, rank, name, time, thread=1, batch=None, kind="call", **fields):
        """A call that has not returned. Gives its id."""
        self.ids[rank] += 1
        call = (thread << 40) + self.ids[rank]
        if name in ("all-reduce", "all-gather", "reduce-scatter", "broadcast", "send", "receive"):
            peer = (name, fields["peer"]) if name in ("send", "receive") else ()
            channel = (rank, fields["comm"], *peer)
            if kind == "call":
                self.numbers[channel] += 1
            fields = {"number": self.numbers[channel], "count": 256, "datatype": 7} | fields
        fields |= {"id": call, "batch": batch or call, "function": self.functions[name]}
        self.add(rank, kind, time, caller=0x1000 * fields.get("site", 1), **fields)
        return call

    def launch(self, rank, batch, time, state, stream=0):
        """`state` is "queued", "running", or the time at which the kernel ends."""
        self.add(rank, "launch", time, id=batch, batch=batch, clocks=2, stream=stream)
        if state == "running":
            self.add(rank, "running", time + 1e-4, launch=batch)
        elif state != "queued":
            start, end = self.nanos(time + 1e-4), self.nanos(state)
            self.add(rank, "kernel", state + 1e-5, clock=2, launch=batch, start=start, end=end)

    def issue(self, rank, comm, name, time, state, **fields):
        call = self.enter(rank, name, time, comm=comm, **fields)
        self.launch(rank, call, time + 1e-6, state, fields.get("stream", 0))
        self.add(rank, "result", time + 2e-6, id=call)
        return call

    def group(self, rank, comm, messages, time, state):
        batch = self.enter(rank, "ncclGroupStart", time)
        self.add(rank, "result", time, id=batch)
        for name, peer in messages:
            call = self.enter(rank, name, time, batch=batch, comm=comm, peer=peer)
            self.add(rank, "result", time, id=call)
        call = self.enter(rank, "ncclGroupEnd", time, batch=batch)
        self.launch(rank, batch, time, state)
        self.add(rank, "result", time, id=call)

    def block(self, rank, name, time, thread=1, waits_for=0):
        fields = {"tid": 10 * thread, "since": self.nanos(time), "waits_for": waits_for}
        self.add(rank, "blocked", time + 0.1, text=name, **fields)

    def die(self, rank, time, signal=None):
        if signal:
            self.add(rank, "signal", time, number=signal)
        return self.end(time, [rank], VANISHED)

    def end_the_rest(self, time, signal=15):
        for rank, events in self.events.items():
            if all(event["type"] != "end" for event in events):
                self.die(rank, time, signal)
        return self
