"""Builds Flight Recorder dumps the way that PyTorch's ProcessGroupNCCL fills its buffer."""

import gzip
import json
import pickle
from collections import Counter

EPOCH = 1_700_000_000 * 10**9
LIBRARY = "/venv/lib/python3.12/site-packages/torch/distributed"


def frames(line):
    return [
        {"name": "all_reduce", "filename": f"{LIBRARY}/distributed_c10d.py", "line": 2810},
        {"name": "wrapper", "filename": f"{LIBRARY}/c10d_logger.py", "line": 81},
        {"name": "step", "filename": "/job/train.py", "line": line},
        {"name": "<module>", "filename": "/job/train.py", "line": 99},
    ]


class Recorder:
    """One rank's buffer."""

    def __init__(self, rank, timing):
        self.rank, self.timing = rank, timing
        self.groups, self.entries, self.status, self.counts = {}, [], {}, Counter()

    def record(self, group, title, sizes=None, dtype="Float", output=None, line=10):
        entry = {
            "frames": frames(line),
            "record_id": len(self.entries),
            "pg_id": list(self.groups).index(group),
            "process_group": (group, "default_pg" if group == "0" else "undefined"),
            "collective_seq_id": self.counts[group, "collective"],
            "p2p_seq_id": self.counts[group, "p2p"],
            "op_id": self.counts[group, "op"],
            "profiling_name": f"nccl:{title}",
            "time_created_ns": EPOCH + len(self.entries) * 10**6,
            "input_sizes": [sizes] if sizes else [],
            "input_dtypes": [dtype] if sizes else [],
            "output_sizes": [output or sizes] if sizes else [],
            "output_dtypes": [dtype] if sizes else [],
            "state": "scheduled",
            "time_discovered_started_ns": None,
            "time_discovered_completed_ns": None,
            "retired": False,
            "timeout_ms": 600_000,
            "is_p2p": title.startswith(("send", "recv")),
        }
        self.entries.append(entry)
        return entry

    def enqueue(self, entry, kind, state):
        number = self.counts[entry["process_group"][0], kind]
        fields = (f"last_{word}_collective" for word in ("enqueued", "started", "completed"))
        status = self.status.setdefault(str(entry["pg_id"]), dict.fromkeys(fields, -1))
        status["last_enqueued_collective"] = number
        if self.timing and state != "scheduled":
            entry |= {"state": "started", "time_discovered_started_ns": entry["time_created_ns"]}
        if state == "completed":
            entry |= {"state": state, "retired": True}
            entry["time_discovered_completed_ns"] = entry["time_created_ns"] + 10**5
            status["last_completed_collective"] = number

    def issue(self, group, title, sizes=(256,), state="completed", **more):
        kind = "p2p" if title.startswith(("send", "recv")) else "collective"
        self.counts.update([(group, kind), (group, "op")])
        self.enqueue(self.record(group, title, list(sizes), **more), kind, state)

    def batch(self, group, members, state="completed", closer="coalesced", counter=None):
        kind = counter or ("p2p" if members[0][0].startswith(("send", "recv")) else "collective")
        self.counts[group, kind] += 1
        for title, sizes in members:
            self.counts[group, "op"] += 1
            self.record(group, title, sizes)
        self.enqueue(self.record(group, closer), kind, state)

    def dump(self, keep=2000, only_active=False):
        entries = self.entries[-keep:]
        return {
            "version": "2.10",
            "comm_lib_version": "2.28.9",
            "pg_config": {
                name: {"name": name, "desc": "undefined", "ranks": str(ranks)}
                for name, ranks in sorted(self.groups.items())
            },
            "pg_status": self.status,
            "entries": [e for e in entries if not only_active or e["state"] != "completed"],
        }


def as_json(dump):
    """PyTorch's JSON has no frames, numbers as text in the status, and 0 for a missing time."""
    entries = [
        {key: 0 if value is None else value for key, value in entry.items() if key != "frames"}
        for entry in dump["entries"]
    ]
    status = {id: {k: str(v) for k, v in row.items()} for id, row in dump["pg_status"].items()}
    whole = dump | {"pg_status": status, "entries": entries}
    return json.dumps({key: value for key, value in whole.items() if value != []}).encode()


def as_pickle(dump):
    return pickle.dumps(dump, 2)


ENCODINGS = {
    "trace_{}": as_pickle,
    "rank{}.pkl": lambda dump: pickle.dumps(dump, 5),
    "RANK_{:03}_try2.pickle.gz": lambda dump: gzip.compress(pickle.dumps(dump, 4)),
    "twice_{}": lambda dump: pickle.dumps(as_pickle(dump), 4),
    "{}.json": as_json,
    "node1-{}.json.gz": lambda dump: gzip.compress(b"\xef\xbb\xbf\r\n" + as_json(dump)),
}


class Dumps:
    def __init__(self, size, timing=False):
        self.ranks = [Recorder(rank, timing) for rank in range(size)]
        self.group("0", range(size))

    def group(self, name, members):
        for rank in members:
            self.ranks[rank].groups[name] = list(members)

    def members(self, group="0", but=()):
        return [rank for rank in self.ranks if group in rank.groups and rank.rank not in but]

    def each(self, title="all_reduce", group="0", but=(), times=1, **more):
        for rank in self.members(group, but):
            for _ in range(times):
                rank.issue(group, title, **more)
        return self

    def write(self, folder, name="trace_{}", change=lambda dump: dump, **options):
        folder.mkdir(parents=True, exist_ok=True)
        for rank in self.ranks:
            encode = ENCODINGS.get(name, as_pickle)
            (folder / name.format(rank.rank)).write_bytes(encode(change(rank.dump(**options))))
        return folder
