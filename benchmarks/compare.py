"""`airsill compare` of every model, against 0.2.0.

AIRSILL_DATA=FOLDER python benchmarks/compare.py
"""

from commands import COMPARED_DAYS, comparing
from released import race, station


def jobs():
    yield "Changping, 4 years, SO2 now", f"compare {station('Changping')} --target so2"
    for days in (COMPARED_DAYS, 10 * COMPARED_DAYS):
        yield f"{days} simulated days, NO2 now", comparing(days)


if __name__ == "__main__":
    race(jobs())
