"""Writes a simulated job as PyTorch's profiler would. Times are in microseconds.

Styles, by what is said of a collective: `numbered` has its group and sequence number, `described`
its group, `titled` only an annotation, and `bare` only its kernel's name.
"""

import gzip
import json
import random
from collections import Counter

BASE = 1_711_964_646_000_000_000
ORIGIN = 4_458_676_000_000
KERNELS = {
    "all_reduce": "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    "all_gather": "ncclDevKernel_AllGather_RING_LL",
    "reduce_scatter": "ncclDevKernel_ReduceScatter_Sum_f32_RING_LL",
    "broadcast": "ncclDevKernel_Broadcast_RING_LL",
}


def event(category, name, begin, length, tid=7, **args):
    fields = {"ph": "X", "cat": category, "name": name, "pid": 7, "tid": tid}
    return fields | {"ts": begin, "dur": length, "args": args}


def listed(ranks):
    return str(ranks if len(ranks) <= 30 else [*ranks[:29], "...", ranks[-1]]).replace("'", "")


class Job:
    def __init__(self, size, style="numbered", groups=(), seed=0):
        self.ranks, self.style, self.random = list(range(size)), style, random.Random(seed)
        self.groups = {str(i): members for i, members in enumerate([self.ranks, *groups])}
        self.events = {rank: [] for rank in self.ranks}
        self.now = dict.fromkeys(self.ranks, 1000.0)
        self.ids, self.sequences, self.kernels = Counter(), Counter(), Counter()
        self.skew = dict.fromkeys(self.ranks, 0)

    def describe(self, group, name, count, sequence, **more):
        if self.style in ("titled", "bare"):
            return {}
        members = self.groups[group]
        fields = {
            "Collective name": name,
            "In msg nelems": count,
            "Out msg nelems": count,
            "dtype": "Float",
            "Group size": len(members),
            "Process Group Name": group,
            "Process Group Ranks": listed(members),
        } | more
        return fields | (
            {"Seq": sequence, "Comms Id": 2**64 - 1} if self.style == "numbered" else {}
        )

    def host(self, rank, category, name, begin, length, **args):
        if self.style != "bare":
            self.events[rank].append(event(category, name, begin, length, **args))

    def kernel(self, rank, name, launched, start, end, stream=20, **args):
        self.ids[rank] += 10
        self.kernels[rank] += 1
        args |= {"correlation": self.ids[rank], "device": rank % 8, "stream": stream}
        self.events[rank] += [
            event("kernel", f"{name}(ncclDevKernelArgs)", start, end - start, stream, **args),
            event("cuda_driver", "cuLaunchKernelEx", launched, 5, correlation=self.ids[rank]),
        ]
        self.now[rank] = end

    def compute(self, length=10_000, slow=None):
        """Returns when the hosts enqueued it."""
        before = dict(self.now)
        for rank in self.ranks:
            self.now[rank] += length * (slow or {}).get(rank, 1) * self.random.uniform(0.98, 1.02)
        return before

    def collective(self, name="all_reduce", group="0", count=lambda rank: 1024, issued=None):
        members = self.groups[group]
        end = max(self.now[rank] for rank in members) + 400
        self.sequences[group] += 1
        for rank in members:
            call = (issued or self.now)[rank] + 10
            said = self.describe(group, name, count(rank), self.sequences[group])
            self.host(rank, "cpu_op", "record_param_comms", call, 60, **said)
            shapes = {"Input Dims": [[count(rank)]], "Input type": ["float"]}
            self.host(rank, "user_annotation", f"nccl:{name}", call + 5, 50, **shapes)
            self.host(
                rank, "cpu_op", "record_param_comms", call + 70, 2, **{"Collective name": "wait"}
            )
            kernel = KERNELS.get(name, "ncclDevKernel_SendRecv")
            self.kernel(rank, kernel, call + 20, self.now[rank] + 40, end, 20 + int(group), **said)

    def exchange(self, messages, group="0", coalesced=True):
        """Each of the (source, destination) pairs is a message, and each rank has one kernel."""
        members = self.groups[group]
        ranks = sorted({rank for message in messages for rank in message})
        end = max(self.now[rank] for rank in ranks) + 400
        for rank in ranks:
            self.sequences[group, rank] += 1
            call = self.now[rank] + 10
            for source, destination in (message for message in messages if rank in message):
                name, key, arrow, peer = ("recv", "Src Rank", "<-", source)
                if rank == source:
                    name, key, arrow, peer = ("send", "Dst Rank", "->", destination)
                said = self.describe(group, name, 64, self.sequences[group, rank], **{key: peer})
                self.host(
                    rank, "cpu_op", "record_param_comms", call, 8 if coalesced else 60, **said
                )
                call += 10
            title = f"nccl:{name} {members.index(rank)}{arrow}{members.index(peer)}"
            self.host(rank, "user_annotation", "nccl:coalesced" if coalesced else title, call, 30)
            said = {} if coalesced else said
            self.kernel(rank, "ncclDevKernel_SendRecv", call + 10, call + 30, end, 19, **said)

    def run(self, steps, work):
        for step in range(steps):
            began = dict(self.now)
            work(self)
            for rank in self.ranks:
                name = f"ProfilerStep#{step}"
                self.host(rank, "user_annotation", name, began[rank], self.now[rank] - began[rank])
        return self

    def cut(self, rank, begin, end):
        """Keeps what Kineto would: the events that lie wholly inside."""
        events = self.events[rank]
        events[:] = [e for e in events if begin <= e["ts"] and e["ts"] + e["dur"] <= end]

    def document(self, rank):
        info = {"backend": "nccl", "rank": rank, "world_size": len(self.ranks)}
        if self.style != "titled":
            info["pg_config"] = [
                {
                    "pg_name": name,
                    "backend_config": "cuda:nccl",
                    "pg_size": len(ranks),
                    "ranks": ranks,
                }
                for name, ranks in self.groups.items()
                if rank in ranks
            ]
        shift = ORIGIN + self.skew[rank]
        return {
            "schemaVersion": 1,
            "deviceProperties": [],
            "distributedInfo": info,
            "host_name": f"node{rank // 2}",
            "traceEvents": [
                e | {"ts": round(e["ts"] + shift, 3), "dur": round(e["dur"], 3)}
                for e in self.events[rank]
            ],
            "baseTimeNanoseconds": BASE,
        }

    def write(self, folder, ranks=None, edit=lambda document: None):
        folder.mkdir(exist_ok=True)
        for rank in self.ranks if ranks is None else ranks:
            document = self.document(rank)
            edit(document)
            data = json.dumps(document).encode()
            if rank % 2:
                (folder / f"w{rank}.pt.trace.json.gz").write_bytes(gzip.compress(data, 1))
            else:
                (folder / f"w{rank}.pt.trace.json").write_bytes(data)
        return folder


def data_parallel(job, slow=None):
    job.collective(issued=job.compute(slow=slow))


def hybrid(job):
    """Two stages of two replicas, for HYBRID_GROUPS."""
    job.compute()
    job.exchange([(0, 2)], "3", coalesced=False)
    job.exchange([(1, 3)], "4", coalesced=False)
    for _ in range(2):
        job.compute(3000)
        job.exchange([(0, 2), (2, 0)], "3")
        job.exchange([(1, 3), (3, 1)], "4")
    job.compute()
    for name in ("reduce_scatter", "all_gather"):
        job.collective(name, "1")
        job.collective(name, "2")
    job.collective("broadcast")


HYBRID_GROUPS = [[0, 1], [2, 3], [0, 2], [1, 3]]


def imported(lab, path=None):
    """{rank: its calls}, each with its group's name and key, and its kernel's times."""
    ranks = {}
    for record in lab.events(path=path):
        kind = record["type"]
        if kind == "process":
            comms, batches = {}, {}
        elif kind == "fact" and record["text"].startswith("RANK="):
            ranks[int(record["text"][5:])] = calls = []
        elif kind == "comm":
            comms[record["id"]] = {"group": record["text"], "key": record["key"]} | {
                "place": record["rank"]
            }
        elif kind == "call" and record["comm"]:
            calls.append(record | comms[record["comm"]])
            batches.setdefault(record["batch"], []).append(calls[-1])
        elif kind == "kernel":
            for call in batches.get(record["launch"], []):
                call |= {"start": record["start"], "end": record["end"]}
    return ranks


def meetings(ranks):
    """The calls that share a channel and a number: [{rank: call}]."""
    found = {}
    for rank, calls in ranks.items():
        for call in calls:
            ends = {"send": (call["place"], call["peer"]), "receive": (call["peer"], call["place"])}
            found.setdefault((call["key"], ends.get(call["name"]), call["number"]), {})[rank] = call
    return list(found.values())
