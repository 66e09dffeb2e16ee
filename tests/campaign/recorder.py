"""The records that the library would write for one process, on its host's own clock."""

import json
import zlib

from campaign.engine import MS, US

EPOCH = 1_700_000_000 * 10**9
POLL, FLUSH, BEAT, BLOCKED_AFTER = 5 * MS, 250 * MS, 10 * MS, 100 * MS
RESAMPLE_SITE = 300 * MS
BUFFER_ROOM = 1 << 29
PROGRESS, MARKS, CUPTI = 1, 2, 4
CLOCKS = {"progress": PROGRESS, "marks": MARKS, "cupti": CUPTI}
EXIT, VANISHED = 1, 2
MAIN, WATCHDOG, HELPER = 1, 2, 3
# Each function's `enum operation`, which is also its id here.
FUNCTIONS = {
    "AllReduce": 1,
    "AllGather": 2,
    "ReduceScatter": 3,
    "Broadcast": 5,
    "Send": 9,
    "Recv": 10,
    "GroupStart": 11,
    "GroupEnd": 12,
    "CommInitRankConfig": 14,
    "CommDestroy": 15,
    "CommAbort": 16,
}
FUNCTION_IDS = FUNCTIONS | {"CommSplit": 17}
OPERATIONS = FUNCTIONS | {"CommSplit": 14}


class Recorder:
    def __init__(self, clock, random, host, gpu_clock):
        self.clock, self.host, self.gpu_clock = clock, host, CLOCKS[gpu_clock]
        self.key, self.pid = random.getrandbits(62), random.randrange(1000, 4_000_000)
        self.code = 0x7F00_0000_0000 + (random.getrandbits(18) << 21)
        self.memory = 0x7E00_0000_0000 + (random.getrandbits(18) << 21)
        self.phase = random.randrange(FLUSH)
        self.records = []  # (true time, type, the other fields as JSON)
        self.buffers = {}
        self.calls, self.sites, self.signatures, self.next_sample = {}, {}, {}, 0

    def local(self, time):
        return EPOCH + time + self.host.offset + int(time * self.host.drift)

    def add(self, kind, at=None, /, **fields):
        text = json.dumps(fields)[1:-1]
        self.records.append((self.clock.now if at is None else at, kind, text))

    def open(self, facts, device):
        self.add("process", pid=self.pid, boot=self.host.boot, spooled=1, text=self.host.name)
        for kind, text in facts:
            self.add("fact", kind=kind, text=text)
        for name, number in FUNCTION_IDS.items():
            self.add("function", id=number, operation=OPERATIONS[name], text=f"nccl{name}")
        self.add("gpu_clock", clock=self.gpu_clock)
        self.add("device", ordinal=device, uuid_high=self.key, text=f"0000:{device + 16:x}:00.0")
        span = {"base": self.code, "start": self.code, "end": self.code + (1 << 21)}
        self.add("module", **span, text="5ca1ab1e /opt/job/libtrain.so")
        self.add("kernel_name", id=1, text="ncclDevKernel_Generic")

    def new_id(self, thread):
        if thread not in self.calls:
            self.add("thread", number=thread, tid=self.tid(thread))
        self.calls[thread] = self.calls.get(thread, thread << 40) + 1
        return self.calls[thread]

    def tid(self, thread):
        return self.pid + thread - MAIN

    def site_of(self, site, caller, signature):
        """A stack is taken at a signature's first use and now and then; else it is inferred."""
        if signature in self.signatures and self.clock.now < self.next_sample:
            return self.signatures[signature], 1
        if (site, caller) not in self.sites:
            number = self.sites[site, caller] = len(self.sites) + 1
            line = self.code + 0x10000 + zlib.crc32(site.encode()) % 0x100000
            self.add("site", id=number, text=f"{caller:x} {line:x} {self.code + 0x200:x}")
        self.signatures[signature] = self.sites[site, caller]
        self.next_sample = self.clock.now + RESAMPLE_SITE
        return self.signatures[signature], 0

    def call(self, thread, function, site, batch=0, capture=0, comm=0, number=0, count=0, rest=""):
        call, function = self.new_id(thread), FUNCTION_IDS[function]
        caller = self.code + 0x1000 + 0x40 * function
        site, inferred = self.site_of(site, caller, (thread, function, comm, count, rest[:32]))
        fields = (
            f'"capture":{capture},"id":{call},"batch":{batch or call},"function":{function},'
            f'"comm":{comm},"number":{number},"count":{count},{rest}'
            f'"caller":{caller},"site":{site},"inferred":{inferred}'
        )
        self.records.append((self.clock.now, "captured_call" if capture else "call", fields))
        return call

    def arguments(self, op, site, stream):
        """The fields of an operation's call. Those that make its signature come first."""
        buffer = self.buffers.setdefault(site, self.memory + 2 * BUFFER_ROOM * len(self.buffers))
        in_place = op.function in ("AllReduce", "Broadcast")
        send = buffer * (op.function != "Recv")
        receive = (buffer + BUFFER_ROOM * (not in_place)) * (op.function != "Send")
        return (
            f'"datatype":{op.datatype:3},"reduction":{op.reduction:4},"peer":{op.peer},'
            f'"send":{send},"receive":{receive},"stream":{stream},'
        )

    def result(self, call, result=0):
        self.records.append((self.clock.now, "result", f'"id":{call},"result":{result}'))

    def launch(self, launch, batch, stream, device, capture=0):
        clocks = MARKS if capture else self.gpu_clock | (self.gpu_clock == CUPTI)
        fields = (
            f'"capture":{capture},"id":{launch},"batch":{batch},"name":1,"stream":{stream},'
            f'"device":{device},"clocks":{clocks}'
        )
        self.records.append((self.clock.now, "captured_launch" if capture else "launch", fields))

    def next_tick(self, time, period=POLL):
        return time + period - (time + self.phase) % period

    def note_kernels(self, kernels):
        """What the polling thread saw. CUPTI gives nothing while a kernel is stuck."""
        stuck = min((k.issued for k in kernels if k.end is None), default=float("inf"))
        for kernel in kernels:
            if kernel.start is None:
                continue
            which = f'"launch":{kernel.launch},"run":{kernel.run}'
            seen = self.next_tick(kernel.start)
            if kernel.end is None or seen < kernel.end:
                self.records.append((seen, "running", which))
            if kernel.end is None:
                continue
            timed = f'{which},"start":{self.local(kernel.start)},"end":{self.local(kernel.end)}'
            by_marks = kernel.run or self.gpu_clock == MARKS
            fields = f'"clock":{MARKS},{timed}' if by_marks else f'"clock":{PROGRESS},{which}'
            self.records.append((self.next_tick(kernel.end), "kernel", fields))
            flushed = self.next_tick(kernel.end, FLUSH)
            if not by_marks and self.gpu_clock == CUPTI and flushed < stuck:
                self.records.append((flushed, "kernel", f'"clock":{CUPTI},{timed}'))

    def note_block(self, since, until, function, **fields):
        """A driver call that returned at `until`, or never."""
        noticed, tid = self.next_tick(since + BLOCKED_AFTER, BEAT), self.tid(MAIN)
        if until is None or until > noticed:
            fields |= {"since": self.local(since), "caller": self.code + 0x800, "text": function}
            self.add("blocked", noticed, tid=tid, **fields)
            if until:
                self.add("unblocked", until, tid=tid)
        if until and until - since > 10 * US:
            self.records.append((until, "wait", f'"since":{self.local(since)}'))

    def lines(self, until, end):
        """The trace up to a time, closed by an `end` record or else by a bare heartbeat."""
        kept = sorted((r for r in self.records if r[0] <= until), key=lambda record: record[0])
        if kept:
            kept.append((until, "end", end) if end else (until, "cursor", '"ring":0'))
        return [
            f'{{"type":"{kind}","process":{self.key},"time":{self.local(time)},{fields}}}\n'
            for time, kind, fields in kept
        ]
