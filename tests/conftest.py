import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ON_GPU, Lab

collect_ignore = [] if ON_GPU else ["gpu"]


@pytest.fixture
def lab(tmp_path):
    spool = Path(tempfile.mkdtemp(prefix="laggard-test-", dir="/dev/shm"))
    lab = Lab(tmp_path, spool)
    yield lab
    lab.close()
    shutil.rmtree(spool)


@pytest.fixture
def share_gpu(lab):
    """Lets ranks run side by side on one GPU, through MPS. Only for jobs that end cleanly."""
    running = []

    def start():
        if not ON_GPU:
            return
        lab.env["CUDA_MPS_PIPE_DIRECTORY"] = lab.env["CUDA_MPS_LOG_DIRECTORY"] = str(lab.spool)
        lab.run("nvidia-cuda-mps-control", "-d", stdout=None, stderr=None)
        running.append(True)

    yield start
    if running:
        lab.run("sh", "-c", "echo quit | nvidia-cuda-mps-control", timeout=30)
