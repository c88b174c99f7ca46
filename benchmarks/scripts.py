"""Commands and the Python API against plain pandas scripts, on large simulated inputs.

Whole processes: python benchmarks/scripts.py [ROW...]

The scripts check no reading. That for `train` fits one booster and scores it against persistence,
where Airsill blends several models, fits two more baselines, and writes a bundle and a report.
"""

import os
import sys
import tempfile
from contextlib import chdir

from commands import TRAINING_DAYS, made, means, samples
from exposure import PANDAS, cost

DAYS = 70
AVERAGE = """
import sys
import pandas as pd

hours = pd.read_csv(sys.argv[1], parse_dates=["time"], index_col="time").resample("1h")
table = hours.mean().join(hours.count() / 3600, rsuffix="_coverage")
table.join(hours.max(), rsuffix="_peak").to_csv("hours.csv")
"""
# A reference for the simulated box: its PM2.5 as one-minute means, on another scale, with noise.
REFERENCE = """
import sys
import numpy as np
import pandas as pd

box = pd.read_csv(sys.argv[1], engine="pyarrow", index_col="time")[["pm25"]].resample("1min").mean()
noise = np.random.default_rng(2).normal(1, 0.1, box.shape)
(0.7 * box * noise + 2).round(2).to_csv("reference.csv")
"""
CALIBRATE = """
import sys
import numpy as np
import pandas as pd

def hourly(path, rows):
    hours = pd.read_csv(path, parse_dates=["time"], index_col="time")["pm25"].resample("1h")
    return hours.mean().where(hours.count() >= 0.75 * rows)

box, true = hourly(sys.argv[1], 3600), hourly("reference.csv", 60)
lag = max(range(-14, 15), key=lambda lag: box.corr(true.shift(lag)))
pairs = pd.DataFrame({"box": box, "true": true.shift(lag)}).dropna()
earlier, later = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
corrected = np.polyval(np.polyfit(earlier["box"], earlier["true"], 1), later["box"])
for values in (later["box"], corrected):
    days = later.assign(box=values).resample("1D").mean()
    print(np.polyfit(days["true"], days["box"], 1), days["box"].corr(days["true"]) ** 2)
    print(np.sqrt(np.mean((values - later["true"]) ** 2)))
print(np.polyfit(pairs["box"], pairs["true"], 1))
"""
READ = "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=['time'])"
FEATURES = """
import pickle
import sys
import pandas as pd

table = pd.read_csv(sys.argv[1], parse_dates=["time"], index_col="time").asfreq("1min")
now = table["no2 (ppb)"]
trends = [table, table.diff(5), table.diff(15), table - table.rolling(120).mean()]
lags = [now.diff(steps) for steps in (1, 2, 3, 10, 20, 30, 60, 120)]
X = pd.concat([*trends, *lags], axis=1).assign(hour=table.index.hour).to_numpy()
"""
TRAIN = f"""{FEATURES}
from sklearn.ensemble import HistGradientBoostingRegressor

change = (now.shift(-15) - now).to_numpy()
X, change = X[pd.notna(change)], change[pd.notna(change)]
cut = len(X) * 3 // 4
model = HistGradientBoostingRegressor(loss="absolute_error").fit(X[:cut], change[:cut])
errors = pd.Series(model.predict(X[cut:]) - change[cut:]).abs()
print(errors.mean(), abs(change[cut:]).mean())
with open("model.pickle", "wb") as file:
    pickle.dump((model, errors.quantile(0.9)), file)
"""
PREDICT = f"""{FEATURES}
with open("model.pickle", "rb") as file:
    model, width = pickle.load(file)
said = (now + model.predict(X)).shift(15, freq="min")
pd.DataFrame(dict(predicted=said, lower=said - width, upper=said + width))
"""


def api(call, path):
    return cost("-c", f"import sys; from airsill_trainer import *; {call}", path)


def command(*arguments):
    return cost("-m", "airsill", *arguments)


def average():
    box = samples(DAYS)
    return command("average", box, "--out", "means.csv"), cost("-c", AVERAGE, box)


def calibrate():
    box = samples(DAYS)
    cost("-c", REFERENCE, box)
    options = "--quantity pm25 --reference reference.csv --out box.toml"
    return command("calibrate", box, *options.split()), cost("-c", CALIBRATE, box)


def read():
    return api("read(sys.argv[1])", samples(DAYS)), cost("-c", READ, samples(DAYS))


def assess():
    return api("assess(sys.argv[1])", samples(DAYS)), cost("-c", PANDAS, samples(DAYS))


def train():
    box = means(10 * TRAINING_DAYS)
    call = "train(sys.argv[1], target='no2', horizon='15min', stamp='start', out='model')"
    return api(call, box), cost("-c", TRAIN, box)


def predict():
    box, model = means(10 * TRAINING_DAYS), made("model", train)
    call = f"load_model('{model}').predict(sys.argv[1], stamp='start')"
    return api(call, box), cost("-c", PREDICT, box)


ROWS = {job.__name__: job for job in (average, calibrate, read, assess, train, predict)}


def main(*names):
    if not set(names) <= set(ROWS):
        sys.exit(f"The rows are: {', '.join(ROWS)}.")
    # Idle threads spin, which would count as work.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print(f"{DAYS} days at 1 Hz. For the models, {10 * TRAINING_DAYS} days of 1-minute means.\n")
    print("| Simulated | CPU s | pandas | × | Peak MB | pandas |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in names or ROWS:
            (cpu_s, mb), (peer_s, peer_mb) = ROWS[name]()
            times = f"{cpu_s:.2f} | {peer_s:.2f} | {cpu_s / peer_s:.2f}"
            print(f"| {name} | {times} | {mb:.0f} | {peer_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
