"""MARS against R's earth: ten inputs, degree 2, 41 terms, one thread, the best of three fits.

AIRSILL_DATA=FOLDER python benchmarks/mars.py
"""

import os
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from airsill_trainer.estimators import MARS
from regression import beijing, friedman

ROWS = 20_000
REPEATS = 3
# SO2 is the Jeddah paper's target. The others show whether the result holds beyond it.
REAL = (
    ("Aotizhongxin", "SO2"),
    ("Changping", "SO2"),
    ("Dongsi", "SO2"),
    ("Wanliu", "SO2"),
    ("Dingling", "NO2"),
    ("Wanshouxigong", "CO"),
    ("Changping", "O3"),
)


def row(name, problem, repeats=REPEATS):
    earth = min(problem.run_earth(2, 41) for _ in range(repeats))
    ours = min(problem.run(MARS(2, 41)) for _ in range(repeats))
    times = f"{earth.cpu_s:.2f} | {ours.cpu_s:.3f} | {earth.cpu_s / ours.cpu_s:.1f}"
    errors = f"{earth.rmse:.4g} | {ours.rmse:.4g} | {ours.rmse / earth.rmse - 1:+.1%}"
    print(f"| {name} | {len(problem.y):,} | {times} | {errors} |", flush=True)


def main():
    print("| Data | Rows | earth, CPU s | Airsill | × faster | earth, RMSE | Airsill | Change |")
    print("|---|" + "--:|" * 7)
    for station, target in REAL:
        row(f"{station} {target}", beijing(os.environ["AIRSILL_DATA"], station, target, ROWS))
    row("Friedman 1, simulated", friedman(ROWS, seed=2027))
    row("Friedman 1, simulated", friedman(10 * ROWS, seed=2027), repeats=1)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
