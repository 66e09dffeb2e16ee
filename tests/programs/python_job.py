"""A Python job on the stand-ins. Tests find its lines by the comments that end them."""

import ctypes
import os
import sys
import threading
import time

from torch import distributed


def two_lines():
    for _ in range(100):
        distributed.all_reduce()  # first
        distributed.all_reduce()  # second


def other_frames():
    """Prints where each call is, as Python itself sees it."""

    def here():
        frame = sys._getframe(1)
        print(f"{frame.f_code.co_filename}:{frame.f_lineno})")
        return 0

    def generator():
        yield distributed.all_reduce(here())

    list(generator())
    thread = threading.Thread(target=lambda: distributed.all_reduce(here()))
    thread.start()
    thread.join()
    # Each is freed, and the next is likely to take its address.
    for name in ("a.py", "b.py", "größe.py", "训练.py", "🚀.py"):
        for gap in (0, 1, 2, 3, 70, 300, 5000):
            filler = "x = [here, (here,\n1)]\n" * (gap % 7) + "\n" * gap
            source = f"{filler}for _ in 1, 2:\n  distributed.all_reduce(here())"
            exec(compile(source, name, "exec"), {"distributed": distributed, "here": here})


def free_from_many_lines():
    source = "distributed.allocate_and_free()\n" * 3000
    exec(source, {"distributed": distributed})
    distributed.all_reduce()  # after the frees


def hold_the_gil():
    ctypes.PyDLL(None).pause()  # holds


def load_batch():
    threading.Thread(target=hold_the_gil).start()
    time.sleep(600)


def spin():
    distributed.all_reduce()
    while True:
        sum(range(1000))  # spins


def hang():
    """Rank 1 leaves rank 0 waiting."""
    rank = int(os.environ["RANK"])
    distributed.all_reduce(1)
    distributed.synchronize()
    if rank == 1:
        load_batch()  # strays
    distributed.all_reduce(1)  # waits
    distributed.synchronize()


def crash():
    import faulthandler
    import signal

    print(signal.getsignal(signal.SIGTERM), signal.signal(signal.SIGTERM, signal.SIG_DFL))
    faulthandler.enable(sys.stdout)
    ctypes.string_at(16)  # crashes


def exit_under_daemons():
    def call_forever():
        while True:
            distributed.all_reduce()

    for _ in range(3):
        threading.Thread(target=call_forever, daemon=True).start()
    time.sleep(0.05)


def join(rank, size):
    if rank == 0:
        distributed.make_id()
        with open("id.new", "wb") as file:
            file.write(distributed.unique)
        os.rename("id.new", "id")
    while not os.path.exists("id"):
        time.sleep(0.01)
    with open("id", "rb") as file:
        file.readinto(distributed.unique)
    distributed.init(rank, size)


join(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
globals()[sys.argv[1]]()  # starts
