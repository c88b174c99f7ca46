"""`airsill train` with its defaults, against 0.2.0.

AIRSILL_DATA=FOLDER python benchmarks/train.py
"""

from commands import TRAINING_DAYS, forecasting
from released import race, station


def jobs():
    yield "Changping, 4 years, SO2 now", f"train {station('Changping')} --target so2"
    yield "The same, PM2.5 3 h ahead", f"train {station('Changping')} --target pm25 --horizon 3h"
    for days in (TRAINING_DAYS, 10 * TRAINING_DAYS):
        yield f"{days} simulated days, NO2 15 min ahead", forecasting(days)


if __name__ == "__main__":
    race(jobs())
