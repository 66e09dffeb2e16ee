"""Simulated time, in nanoseconds, and the things that wait on it."""

import heapq
import itertools

US, MS, S = 10**3, 10**6, 10**9


class Clock:
    def __init__(self):
        self.now = 0
        self.agenda = []
        self.order = itertools.count()

    def after(self, delay, action, *arguments):
        heapq.heappush(self.agenda, (self.now + int(delay), next(self.order), action, arguments))

    def run(self):
        """Until nothing more can happen."""
        while self.agenda:
            self.now, _, action, arguments = heapq.heappop(self.agenda)
            action(*arguments)


class Flag:
    """Something that happens at most once."""

    __slots__ = ("is_set", "waiters")

    def __init__(self):
        self.is_set = False
        self.waiters = []

    def then(self, action):
        if self.is_set:
            action()
        else:
            self.waiters.append(action)

    def set(self):
        self.is_set = True
        waiters, self.waiters = self.waiters, []
        for action in waiters:
            action()


def after_all(flags, action):
    for flag in flags:
        if not flag.is_set:
            flag.then(lambda: after_all(flags, action))
            return
    action()


def start_thread(clock, body, may_run):
    """`body` is a generator that yields a time to sleep or a flag to wait for."""

    def resume():
        wanted = next(body, None) if may_run() else None
        if isinstance(wanted, Flag):
            wanted.then(lambda: clock.after(3 * US, resume))
        elif wanted is not None:
            clock.after(wanted, resume)

    clock.after(0, resume)
