"""One GPU's streams. Work starts when the work before it, and any event it waits for, is done."""

from campaign.engine import US, Flag, after_all

FOREVER = float("inf")


class Kernel:
    """An NCCL kernel. `parts` holds (meeting, this rank's index there, operation)."""

    def __init__(self, parts, launch, run, issued):
        self.parts, self.launch, self.run, self.issued = parts, launch, run, issued
        self.start = self.end = None
        self.unfinished = len(parts)
        self.done = Flag()

    def is_running(self):
        return self.start is not None and self.end is None


class Gpu:
    def __init__(self, clock):
        self.clock = clock
        self.tails = {}  # stream: the flags that its next work waits for
        self.kernels, self.last_start = [], 0
        self.works = True
        self.aborted = False  # NCCL's kernels give up at once
        self.on_next_compute = None  # a fault; returns how long that kernel takes

    def tail(self, stream):
        return self.tails.get(stream, [])

    def wait_for(self, stream, other):
        if stream != other:
            self.tails[stream] = [
                flag for flag in self.tail(stream) + self.tail(other) if not flag.is_set
            ]

    def enqueue(self, stream, done, begin):
        before, self.tails[stream] = self.tail(stream), [done]
        after_all(before, lambda: self.clock.after(4 * US, lambda: self.works and begin()))

    def compute(self, stream, duration):
        done, fault = Flag(), self.on_next_compute
        self.on_next_compute = None

        def begin():
            takes = fault() if fault else duration
            if takes != FOREVER:
                self.clock.after(takes, done.set)

        self.enqueue(stream, done, begin)

    def communicate(self, stream, kernel):
        def finish_part():
            kernel.unfinished -= 1
            if not kernel.unfinished:
                self.end(kernel)

        def begin():
            kernel.start = self.clock.now
            if self.aborted:
                self.clock.after(10 * US, self.end, kernel)
                return
            self.last_start = kernel.start
            for meeting, index, op in kernel.parts:
                meeting.arrive(index, op, finish_part)

        self.kernels.append(kernel)
        self.enqueue(stream, kernel.done, begin)

    def end(self, kernel):
        if self.works and kernel.end is None:
            kernel.end = self.clock.now
            kernel.done.set()

    def running(self):
        return [kernel for kernel in self.kernels if kernel.is_running()]

    def abort(self):
        self.aborted = True
        for kernel in self.running():
            self.end(kernel)
