"""A rank's process as its host sees it: its watchdog, and the ways in which it ends."""

from signal import SIGABRT, SIGKILL

from campaign.engine import MS, S, start_thread
from campaign.gpu import Gpu
from campaign.recorder import BEAT, EXIT, VANISHED, WATCHDOG, Recorder


class Process:
    def __init__(self, job, number, host):
        self.job, self.number, self.host = job, number, host
        self.clock, self.random, self.plan = job.clock, job.random, job.plan
        self.device = number % self.plan.per_host
        self.gpu = Gpu(self.clock)
        self.recorder = Recorder(self.clock, self.random, host, self.plan.gpu_clock)
        self.comm_ids = {}  # of those that it has begun to create
        self.is_failing = False  # the main thread makes no more calls
        self.has_closed = False  # its connections
        self.gave_up = self.is_gone = False
        self.last_beat = None  # once no thread of it runs
        self.end = self.saw_error = None

    def runs(self):
        return self.last_beat is None

    def start(self, body):
        start_thread(self.clock, body, self.runs)

    def moves_data(self, comm):
        """Transfers between hosts need a thread; those within one need only the GPU."""
        return self.gpu.works and not self.has_closed and (self.runs() or not comm.spans_hosts)

    def watch(self, kernel):
        if self.plan.watchdog:
            late = self.plan.watchdog + self.random.randrange(100 * MS)
            self.clock.after(late, lambda: kernel.end is None and self.give_up())

    def see_error(self, comm, result, message):
        """Only a job with a watchdog polls for errors."""
        if self.plan.watchdog and self.runs() and not self.is_failing:
            self.saw_error = self.clock.now
            fields = {"comm": self.comm_ids[comm], "result": result}
            self.recorder.add("async_error", **fields)
            self.recorder.add("message", **fields, text=message)
            self.give_up()

    def give_up(self):
        if self.runs() and not self.is_failing:
            self.is_failing = True
            self.start(self.tear_down())

    def tear_down(self):
        yield self.job.dump_time
        self.gave_up = True
        if self.plan.watchdog_aborts:
            yield from self.abort_comms(WATCHDOG)
        self.kill(SIGABRT, sender=self.recorder.pid)

    def abort_comms(self, thread):
        for comm in list(self.comm_ids.values()):
            call = self.recorder.call(thread, "CommAbort", "abort", comm=comm)
            yield MS
            self.gpu.abort()
            yield self.random.uniform(20, 500) * MS
            self.close_connections()
            self.recorder.result(call)

    def close_connections(self):
        if not self.has_closed:
            self.has_closed = self.job.has_losses = True
            for comm in self.comm_ids:
                for meeting in comm.meetings.values():
                    if len(meeting.finished) < len(meeting.arrived):
                        meeting.spread_errors()

    def freeze(self):
        if self.runs():
            self.last_beat = self.clock.now
            self.end = f'"how":{VANISHED}'
            self.job.has_losses = True

    def stop(self):
        self.freeze()
        self.clock.after(self.random.uniform(0.2, 1.5) * S, self.be_seen_stopped)

    def be_seen_stopped(self):
        witnesses = [other for other in self.host.ranks if other.runs()]
        if witnesses and not self.is_gone:
            witnesses[0].recorder.add("stopped", other=self.recorder.key, stopped=1)

    def kill(self, signal, sender=1, lingers=0):
        """A stopped process acts on no signal but SIGKILL. It `lingers` to dump its core."""
        if self.runs() and signal != SIGKILL:
            fields = {"sender": sender, "code": int(not sender), "tid": self.recorder.pid}
            self.recorder.add("signal", number=signal, **fields)
        elif signal != SIGKILL:
            return
        self.freeze()
        self.clock.after(lingers, self.disappear, True)

    def exit(self, status):
        # The last poll of the marks comes before the end.
        self.clock.after(BEAT, self.finish_exit, status)

    def finish_exit(self, status):
        if self.runs():
            self.last_beat, self.end = self.clock.now, f'"how":{EXIT},"status":{status}'
            self.disappear(status != 0)

    def disappear(self, failed):
        if not self.is_gone:
            self.is_gone, self.gpu.works = True, False
            self.close_connections()
            if failed and not self.host.is_down:
                self.job.launcher_sees_failure(self)
