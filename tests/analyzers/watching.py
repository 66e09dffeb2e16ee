"""Runs `laggard watch`, and plays a finished trace into its folder a part at a time."""

import json
import struct
import threading
import time

from harness import LAGGARD, wait_until

HEADER = struct.Struct("<12sHHIIQQqqI")


class Watch:
    """Collects the JSON Lines as they come. `arrived` is added to each."""

    def __init__(self, lab, *options, folder=None, **more):
        self.lab, self.events = lab, []
        command = [LAGGARD, "watch", "--format", "json", *options, folder or lab.traces]
        self.process = lab.start(*command, **more)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line) | {"arrived": time.time()})

    def all(self, name, **fields):
        return [e for e in self.events if (fields | {"event": name}).items() <= e.items()]

    def expect(self, name, **fields):
        return wait_until(lambda: self.all(name, **fields))[0]

    def finish(self):
        """The final report, without what makes it an event."""
        self.process.wait(60)
        self.reader.join()
        self.errors = self.process.stderr.read()
        assert "Sanitizer" not in self.errors and "runtime error" not in self.errors, self.errors
        last = dict(self.events[-1])
        assert last.pop("event") == "end", self.errors
        return {key: value for key, value in last.items() if key not in ("time", "arrived")}


def frames_of(path):
    """Each frame's bytes, and the time up to which it is complete."""
    data, offset = path.read_bytes(), 0
    while offset < len(data):
        fields = HEADER.unpack_from(data, offset)
        size = HEADER.size + fields[3]
        yield data[offset : offset + size], fields[8]
        offset += size


class Playback:
    """Appends frames as the library would, and leaves the next one half written."""

    def __init__(self, whole, folder, frames_per_file=10**9):
        self.folder, self.frames_per_file = folder, frames_per_file
        self.frames = {path.stem: list(frames_of(path)) for path in sorted(whole.glob("*.lgt"))}
        self.written = dict.fromkeys(self.frames, 0)
        self.half = dict.fromkeys(self.frames, 0)

    def append(self, stem, data):
        number = self.written[stem] // self.frames_per_file
        with open(self.folder / f"{stem}.{number:06}.lgt", "ab") as file:
            file.write(data)

    def play(self, until=float("inf"), stems=None):
        self.folder.mkdir(exist_ok=True)
        for stem in stems or self.frames:
            for frame, complete_until in self.frames[stem][self.written[stem] :]:
                if complete_until > until:
                    self.append(stem, frame[self.half[stem] : len(frame) // 2])
                    self.half[stem] = len(frame) // 2
                    break
                self.append(stem, frame[self.half[stem] :])
                self.half[stem] = 0
                self.written[stem] += 1
