"""Runs a command with this tree's code and with that of 0.2.0, which needs the git history."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from exposure import cost

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "285fbb4"
WHERE = "import airsill, airsill_trainer; print(airsill.__file__, airsill_trainer.__file__)"


def station(name):
    """A link to the station's file, whose name holds no space for a command line to split on."""
    [path] = Path(os.environ["AIRSILL_DATA"], "beijing-multisite").glob(f"*_{name}_*.csv")
    if not Path(path.name).exists():
        Path(path.name).symlink_to(path)
    return path.name


def cost_in(tree, arguments):
    packages = os.pathsep.join(str(tree / name) for name in ("edge", "trainer", "simulators"))
    with patch.dict(os.environ, PYTHONPATH=packages), tempfile.TemporaryDirectory() as out:
        found = subprocess.check_output([sys.executable, "-c", WHERE], text=True)
        assert found.count(str(tree)) == 2, f"Python runs {found}, and not the code in {tree}."
        return cost("-m", "airsill", *arguments.split(), "--out", out)


def race(jobs):
    """`jobs` gives each row's name and arguments, and may make inputs in the current folder."""
    # Idle threads spin, which would count as work.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["AIRSILL_DATA"] = str(Path(os.environ["AIRSILL_DATA"]).resolve())
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    print("| Whole processes | CPU s | 0.2.0 | × | Peak MB | 0.2.0 |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        old = Path(folder, "released")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        # Or its first run would pay for compiling.
        cost("-m", "compileall", str(old))
        for name, arguments in jobs:
            (cpu_s, mb), (old_s, old_mb) = (cost_in(tree, arguments) for tree in (ROOT, old))
            times = f"{cpu_s:.1f} | {old_s:.1f} | {cpu_s / old_s:.2f}"
            print(f"| {name} | {times} | {mb:.0f} | {old_mb:.0f} |", flush=True)
