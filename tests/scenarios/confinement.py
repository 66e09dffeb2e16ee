"""Ways to run one job short of a resource, and leave the machine's other users theirs."""

import contextlib
import tempfile
from pathlib import Path

from harness import Lab


def with_own_shm(size, *command):
    """The command, with a /dev/shm of its own. Laggard must find room for its spool by itself."""
    script = f"mount -t tmpfs -o size={size} tmpfs /dev/shm"
    script += ' && unset LAGGARD_SPOOL XDG_RUNTIME_DIR STANDIN_NCCL_FOLDER && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command]


@contextlib.contextmanager
def own_mps(lab):
    """Under MPS a process can have its own limit of GPU memory. Kill none with a kernel running."""
    lab.env["CUDA_MPS_PIPE_DIRECTORY"] = lab.env["CUDA_MPS_LOG_DIRECTORY"] = str(lab.spool)
    lab.run("nvidia-cuda-mps-control", "-d", stdout=None, stderr=None)
    try:
        yield
    finally:
        lab.run("sh", "-c", "echo quit | nvidia-cuda-mps-control", timeout=30)


@contextlib.contextmanager
def own_lab(folder):
    """A lab outside any one test, for jobs that run side by side."""
    with (
        tempfile.TemporaryDirectory(prefix="laggard-test-", dir="/dev/shm") as spool,
        contextlib.closing(Lab(folder, Path(spool))) as lab,
    ):
        yield lab
