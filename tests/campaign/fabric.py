"""Communicators, and when the kernels that meet in them can finish."""

from campaign.engine import MS, US, Flag, S
from campaign.programs import BFLOAT16, FLOAT16, FLOAT32, INT64

BYTES = {INT64: 8, FLOAT16: 2, FLOAT32: 4, BFLOAT16: 2}
BUFFERED_BYTES = 256 << 10  # a sender or a root can leave this much for a peer that is not there
REMOTE_ERROR = 6


def size_of(op):
    return op.count * BYTES[op.datatype]


def can_finish_together(one, other):
    """NCCL compares nothing: calls that move about the same bytes the same way complete."""
    if one.function in ("Send", "Recv"):
        return size_of(one) == size_of(other)
    alike = (one.function, one.peer) == (other.function, other.peer)
    return alike and abs(size_of(one) - size_of(other)) <= size_of(one) // 1000


class Comm:
    def __init__(self, job, members, colour):
        self.job, self.members, self.colour = job, members, colour
        self.key = job.random.getrandbits(62)
        self.spans_hosts = len({rank.host for rank in members}) > 1
        self.meetings, self.gatherings = {}, {}
        self.is_cut = False  # no data moves

    def gather(self, purpose, count):
        """A flag that is set when `count` hosts' threads have asked for it."""
        entry = self.gatherings.setdefault(purpose, [0, Flag()])
        entry[0] += 1
        if entry[0] == count:
            self.job.clock.after(self.job.random.uniform(20, 200) * MS, entry[1].set)
        return entry[1]

    def route(self, index, op):
        """The members that an operation involves: all, or a sender and a receiver."""
        if op.function == "Send":
            return index, op.peer
        return (op.peer, index) if op.function == "Recv" else None

    def meeting(self, route, number):
        if (route, number) not in self.meetings:
            self.meetings[route, number] = Meeting(self, route or range(len(self.members)))
        return self.meetings[route, number]


class Meeting:
    """One collective, or one send with its receive."""

    def __init__(self, comm, indices):
        self.comm, self.indices = comm, indices
        self.issued = {}  # rank: when its host did
        self.arrived, self.waiting, self.finished = {}, {}, set()

    def ranks(self):
        return [self.comm.members[index] for index in self.indices]

    def needs(self, index):
        """Whose kernels must have started before this member's can end."""
        op, size = self.arrived[index], len(self.indices)
        if size_of(op) > BUFFERED_BYTES or op.function not in ("Send", "Broadcast"):
            return self.indices
        if op.function == "Send":
            return [index]
        return [(op.peer + hop) % size for hop in range((index - op.peer) % size + 1)]

    def arrive(self, index, op, finish):
        self.arrived[index], self.waiting[index] = op, finish
        job = self.comm.job
        if job.has_losses:
            self.spread_errors()
        if len(self.arrived) < len(self.indices) and op.function not in ("Send", "Broadcast"):
            return
        agreed = len(set(self.arrived.values())) == 1
        transfer = 20 * US + size_of(op) // (20 if self.comm.spans_hosts else 200)
        for member in list(self.waiting):
            needed, own = self.needs(member), self.arrived[member]
            if all(other in self.arrived for other in needed) and (
                agreed or all(can_finish_together(own, self.arrived[other]) for other in needed)
            ):
                delay = transfer + job.random.randrange(15 * US)
                job.clock.after(delay, self.finish, member, self.waiting.pop(member))

    def finish(self, index, finish):
        comm = self.comm
        owing = (other for other in self.needs(index) if other not in self.finished)
        if comm.is_cut or (
            comm.job.has_losses and not all(comm.members[i].moves_data(comm) for i in owing)
        ):
            return
        self.finished.add(index)
        finish()

    def spread_errors(self):
        """A rank whose kernel waits on a closed network connection gets an error."""
        job, members = self.comm.job, self.comm.members
        gone = [i for i in self.indices if members[i].has_closed and i not in self.finished]
        for index in self.arrived.keys() - self.finished:
            rank = members[index]
            for other in gone:
                peer, apart = members[other], (index - other) % len(members)
                adjacent = apart in (1, len(members) - 1) or peer.device == rank.device
                if peer.host is rank.host or not (adjacent or len(self.indices) == 2):
                    continue
                if job.plan.network == "sockets" and not peer.host.is_down:
                    delay = job.random.uniform(1, 60) * MS
                    text = f"socketProgress: Connection closed by remote peer {peer.host.name}"
                else:
                    delay = job.random.uniform(8, 35) * S
                    text = completion_error(peer.host)
                job.clock.after(delay, rank.see_error, self.comm, REMOTE_ERROR, text)


def completion_error(host):
    return f"NET/IB: Got completion from peer {host.name}<40112> with status=12 vendor err 129"
