"""A rank's main thread: carries out its program through NCCL and the driver."""

from collections import Counter

from campaign import programs
from campaign.engine import MS, US, Flag, S, after_all
from campaign.gpu import Kernel
from campaign.process import Process
from campaign.recorder import MAIN

COMPUTE_STREAM = 0x5500_0000_1000
ON_STREAM, ON_DEVICE = 0, 2
UNIQUE_ID, SPLIT = 0, 2
CAPTURED, INSTANTIATED, DESTROYED = 0, 3, 5
FACT_HOST, SCOPE_CAPTURE = 3, 3
CUDA_ERROR = 1


class Rank(Process):
    def __init__(self, job, number, host):
        super().__init__(job, number, host)
        self.comms = {}  # group: (communicator, this rank's index in it)
        self.numbers, self.serials = Counter(), Counter()
        self.connected, self.graphs, self.side_streams = set(), {}, set()
        self.blocks = []  # [since, until, function, fields] of blocking driver calls
        self.wake = Flag()  # ends the one under way
        self.last_instruction = 0
        self.inside_call = None  # a fault to suffer in the next call

    def main(self, program):
        yield self.random.uniform(0, 2) * S
        self.recorder.open(self.job.facts(self), self.device)
        for code in (program.opening, *program.steps, program.closing):
            for instruction in code:
                if self.is_failing:
                    return
                self.last_instruction = self.clock.now
                yield from HANDLERS[type(instruction)](self, instruction) or ()
        yield self.random.uniform(0.05, 1) * S
        self.exit(0)

    def serial(self, kind):
        self.serials[kind] += 1
        return self.serials[kind]

    def fail(self, status=1, cleans_up=False):
        """As after an exception: the interpreter takes its time to leave."""
        self.is_failing = True
        if cleans_up:
            yield from self.abort_comms(MAIN)
        yield self.random.uniform(0.05, 2) * S
        self.exit(status)
        yield Flag()

    def fail_call(self, call, comm, result, message):
        self.recorder.result(call, result)
        self.recorder.add("message", comm=comm, result=result, text=message)

    def create(self, instruction):
        group, recorder = instruction.group, self.recorder
        comm = self.job.comm(group, self.number)
        number, index = self.serial("comm"), comm.members.index(self)
        ready = {"id": number, "device": self.device, "rank": index, "size": len(comm.members)}
        if self.plan.splits and group != "world":
            host_of_all, purpose = self.comms["world"][0], ("split", self.serial("split") - 1)
            ready |= {"origin": SPLIT, "parent": 1, "key": comm.colour, "occurrence": purpose[1]}
            recorder.add("comm", **ready | {"rank": -1, "size": 0})
            key = f'"peer":{index},'
            call = recorder.call(MAIN, "CommSplit", group, comm=1, number=number, rest=key)
        else:
            host_of_all, purpose = comm, "create"
            ready |= {"origin": UNIQUE_ID, "key": comm.key}
            recorder.add("comm", **ready)
            call = recorder.call(MAIN, "CommInitRankConfig", group, number=number)
        if self.inside_call:
            yield from self.inside_call(call, number)
        yield host_of_all.gather(purpose, len(host_of_all.members))
        recorder.result(call)
        recorder.add("comm", **ready, ready=1)
        self.comms[group], self.comm_ids[comm] = (comm, index), number

    def destroy(self, instruction):
        """NCCL waits for the graphs that captured the communicator, unless the job frees them."""
        if not self.job.keeps_graphs:
            for capture, _ in self.graphs.values():
                self.note_graph(DESTROYED, capture, capture)
                self.recorder.add("retire", scope=SCOPE_CAPTURE, id=capture)
            self.graphs = {}
        comm = self.comms[instruction.group][0]
        call = self.recorder.call(MAIN, "CommDestroy", "destroy", comm=self.comm_ids[comm])
        captured = [i for _, body in self.graphs.values() for i, _ in body if hasattr(i, "ops")]
        if any(issue.ops[0].group == instruction.group for issue in captured):
            yield Flag()
        yield self.random.uniform(5, 300) * MS
        self.recorder.result(call)
        del self.comm_ids[comm]

    def stream_of(self, issue):
        if not (self.plan.stream_per_comm or issue.overlapped):
            return COMPUTE_STREAM
        return COMPUTE_STREAM + 0x100 * self.comm_ids[self.comms[issue.ops[0].group][0]]

    def take_part(self, op):
        comm, index = self.comms[op.group]
        route = comm.route(index, op)
        self.numbers[comm, route] += 1
        meeting = comm.meeting(route, self.numbers[comm, route])
        meeting.issued[self] = self.clock.now
        return meeting, index, op

    def call_nccl(self, issue, thread, number_of, capture=0):
        """Makes a batch's calls, all but the last one's return. Gives (batch, last call)."""
        recorder, stream, grouped = self.recorder, self.stream_of(issue), len(issue.ops) > 1
        batch = recorder.call(thread, "GroupStart", issue.site) if grouped else 0
        call = batch
        for op in issue.ops:
            if call:
                recorder.result(call)
            comm = self.comm_ids[self.comms[op.group][0]]
            recycles = self.plan.reuses_buffers and not issue.overlapped
            rest = recorder.arguments(op, "" if recycles else issue.site, stream)
            fields = (batch, capture, comm, number_of(op), op.count, rest)
            call = recorder.call(thread, op.function, issue.site, *fields)
        if grouped:
            recorder.result(call)
            call = recorder.call(thread, "GroupEnd", issue.site, batch)
        return batch or call, call

    def issue(self, issue, thread=MAIN):
        parts = []

        def number_of(op):
            parts.append(self.take_part(op))
            comm, index = self.comms[op.group]
            return self.numbers[comm, comm.route(index, op)]

        batch, call = self.call_nccl(issue, thread, number_of)
        comm = self.comm_ids[parts[0][0].comm]
        if self.inside_call:
            yield from self.inside_call(call, comm)
        if not self.gpu.works:
            self.fail_call(call, comm, CUDA_ERROR, "Cuda failure 719 'unspecified launch failure'")
            yield from self.fail()
        yield from self.connect(parts)
        yield self.random.randrange(8 * US, 40 * US)
        kernel = Kernel(parts, self.serial("launch"), 0, self.clock.now)
        self.recorder.launch(kernel.launch, batch, self.stream_of(issue), self.device)
        self.enqueue(issue, kernel)
        self.watch(kernel)
        self.recorder.result(call)
        yield 5 * US

    def connect(self, parts):
        flags = []
        for meeting, index, op in parts:
            route = meeting.comm.route(index, op)
            if (meeting.comm, route) not in self.connected and (route or self.plan.connects_lazily):
                self.connected.add((meeting.comm, route))
                flags.append(meeting.comm.gather(route, len(meeting.indices)))
        yield from flags

    def enqueue(self, issue, kernel):
        stream = self.stream_of(issue)
        self.gpu.wait_for(stream, COMPUTE_STREAM)
        self.gpu.communicate(stream, kernel)
        if issue.overlapped:
            self.side_streams.add(stream)
        else:
            self.gpu.wait_for(COMPUTE_STREAM, stream)

    def join(self, _):
        while self.side_streams:
            self.gpu.wait_for(COMPUTE_STREAM, self.side_streams.pop())

    def compute(self, instruction):
        self.gpu.compute(COMPUTE_STREAM, instruction.duration * self.random.uniform(0.98, 1.02))

    def pause(self, instruction):
        yield instruction.duration * self.random.uniform(0.9, 1.1)

    def block(self, function, flags, **fields):
        block = [self.clock.now, None, function, fields | {"device": self.device}]
        self.blocks.append(block)
        self.wake = Flag()
        after_all(flags, self.wake.set)
        if self.gpu.works:
            yield self.wake
        block[1] = self.clock.now
        if not self.gpu.works and not self.is_failing:
            yield from self.fail()

    def sync(self, _):
        flags = self.gpu.tail(COMPUTE_STREAM)
        return self.block("cuStreamSynchronize", flags, waits_for=ON_STREAM, stream=COMPUTE_STREAM)

    def free_host_memory(self):
        flags = [flag for tail in self.gpu.tails.values() for flag in tail]
        return self.block("cuMemFreeHost", flags, waits_for=ON_DEVICE)

    def channel_of(self, op):
        comm = self.comm_ids[self.comms[op.group][0]]
        return comm, {"Send": 2 * op.peer + 1, "Recv": 2 * op.peer + 2}.get(op.function, 0)

    def capture(self, instruction):
        capture, body, counts = self.serial("capture"), [], Counter()

        def number_of(op):
            counts[self.channel_of(op)] += 1
            return counts[self.channel_of(op)]

        for step in instruction.body:
            launch = 0
            if isinstance(step, programs.Issue):
                batch, call = self.call_nccl(step, MAIN, number_of, capture)
                launch = self.serial("captured launch")
                self.recorder.launch(launch, batch, self.stream_of(step), self.device, capture)
                self.recorder.result(call)
                yield 50 * US
            body.append((step, launch))
        self.graphs[instruction.name] = capture, body
        for change, executable in ((CAPTURED, 0), (INSTANTIATED, capture), (DESTROYED, 0)):
            self.note_graph(change, capture, executable)

    def note_graph(self, change, capture, executable):
        handle = COMPUTE_STREAM + 0x10000 * (capture + 16 * executable)
        self.recorder.add("graph", change=change, handle=handle, graph=executable, capture=capture)

    def replay(self, instruction):
        """No watchdog follows the kernels of a graph."""
        capture, body = self.graphs[instruction.name]
        call, run, spans = self.recorder.new_id(MAIN), self.serial(("run", capture)), {}
        for step, launch in body:
            if not launch:
                HANDLERS[type(step)](self, step)
                continue
            parts = [self.take_part(op) for op in step.ops]
            for meeting, index, op in parts:
                last = self.numbers[meeting.comm, meeting.comm.route(index, op)]
                spans.setdefault(self.channel_of(op), [last, 0])[1] += 1
            self.enqueue(step, Kernel(parts, launch, run, self.clock.now))
        for (comm, channel), (first, count) in spans.items():
            self.recorder.add("replay_span", comm=comm, channel=channel, first=first, count=count)
        fields = {"graph": capture, "capture": capture, "number": run, "run": run}
        self.recorder.add("replay", id=call, stream=COMPUTE_STREAM, **fields)
        self.recorder.result(call)
        yield 10 * US

    def act(self, instruction):
        return instruction.action(self)

    def last_move(self):
        return max(self.last_instruction, self.gpu.last_start)

    def close_record(self):
        self.recorder.note_kernels(self.gpu.kernels)
        for since, until, function, fields in self.blocks:
            self.recorder.note_block(since, until, function, **fields)


HANDLERS = {
    programs.Act: Rank.act,
    programs.Capture: Rank.capture,
    programs.Compute: Rank.compute,
    programs.Create: Rank.create,
    programs.Destroy: Rank.destroy,
    programs.Issue: Rank.issue,
    programs.Join: Rank.join,
    programs.Pause: Rank.pause,
    programs.Replay: Rank.replay,
    programs.Sync: Rank.sync,
}
