#!/usr/bin/env python3
"""Stages incidents on this GPU, and prints what Laggard, Flight Recorder and ncclras said."""

import argparse
import os
import sys
from pathlib import Path

os.environ["TEST_ON_GPU"] = "1"
sys.path.append(str(Path(__file__).resolve().parent.parent))

from answers import print_table  # noqa: E402
from staging import INCIDENTS, stage_all  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="incidents that are already here are not run again")
parser.add_argument("--only", nargs="+", choices=INCIDENTS, default=list(INCIDENTS), metavar="NAME")
parser.add_argument("--no-table", action="store_true", help="leave it to a machine with no GPU")
options = parser.parse_args()
folder = options.folder.resolve()
stage_all(folder, [name for name in options.only if not (folder / name).exists()])
if not options.no_table:
    print_table(folder, options.only)
