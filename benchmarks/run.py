"""Runs the speed benchmarks one after another, or those named: python benchmarks/run.py [NAME...]

Use an idle machine. docs/performance.md says what each needs.
"""

import os
import subprocess
import sys
from pathlib import Path

SPEED = (
    "race",
    "footprint",
    "svr",
    "mars",
    "ga",
    "exposure",
    "commands",
    "depot",
    "train",
    "compare",
    "scripts",
)


def main(*names):
    if "AIRSILL_DATA" not in os.environ:
        sys.exit("Set AIRSILL_DATA to a folder of real measurements: see docs/development.md.")
    # The benchmarks start `airsill` by name, as users do.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    failed = []
    for name in names or SPEED:
        print(f"\n## {name}\n", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script], env=os.environ | {"PATH": path}).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
