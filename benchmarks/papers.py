"""Each paper's comparison of models, rebuilt on real measurements with default settings.

One thread: AIRSILL_DATA=FOLDER python benchmarks/papers.py [jeddah] [bus]
"""

import os
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import read_recordings
from airsill_trainer.formatting import number
from airsill_trainer.jobs.train import compare_models
from airsill_trainer.training.options import Method, TrainingOptions

STATIONS = ("Aotizhongxin", "Changping", "Dongsi", "Wanliu")
BEIJING = "beijing-multisite/PRSA_Data_{}_20130301-20170228.csv"
LONDON = FileOptions(units=dict.fromkeys(("nox", "no2", "o3", "so2"), "ppb") | {"co": "ppm"})
SINGAPORE = FileOptions(timezone="Asia/Singapore")
SITES = {
    **{station: (BEIJING.format(station), "so2", FileOptions()) for station in STATIONS},
    "Marylebone": ("openair-marylebone/mydata.csv", "so2", LONDON),
    "Room 1": ("robod/combined_Room1.csv", "co2", SINGAPORE),
    "Room 2": ("robod/combined_Room2.csv", "co2", SINGAPORE),
}
# Both lists run from the paper's best model to its worst.
JEDDAH = [Method(model) for model in ("mars-svr", "svr", "mars", "ann")]
BUS = [Method(model, each) for model in ("gart", "rbfn", "bpn") for each in ("td", "pdg", "rt")]


def study(site, methods, split):
    file, target, options = SITES[site]
    print(f"{site}, {split} split", file=sys.stderr)
    recordings = read_recordings([str(Path(os.environ["AIRSILL_DATA"], file))], options)
    plain = TrainingOptions(target=target, split=split, plain=True)
    return compare_models(recordings, plain, methods).summary


def entries(summary):
    return summary["models"] | summary["baselines"]


def rmse(summary, name):
    return entries(summary)[name]["test"]["rmse"]


def table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def by_site(title, studies, names, findings):
    """Test RMSE, the lowest of each site in bold, and then whether each finding held there."""

    def cell(summary, name):
        text = number(rmse(summary, name), 4)
        return f"**{text}**" if name == summary["best"] else text

    rows = [[name, *(cell(summary, name) for summary in studies.values())] for name in names]
    for finding, held in findings.items():
        rows.append([f"*{finding}*", *("yes" if held(s) else "no" for s in studies.values())])
    table(title, ["Test RMSE", *studies], rows)


def in_order(*names):
    return lambda summary: all(np.diff([rmse(summary, name) for name in names]) > 0)


def jeddah(split):
    studies = {site: study(site, JEDDAH, split) for site in SITES}
    models = [method.name for method in JEDDAH]
    findings = {
        "The paper's order": in_order(*models),
        "Hybrid first of the four": lambda summary: summary["model"] == "mars-svr",
    }
    names = [*models, "gradient boosting", "linear", "mean"]
    by_site(f"Jeddah, {split} split", studies, names, findings)
    measures = {"MAE": "mae", "RMSE": "rmse", "d": "d", "NSE": "nse_absolute"}
    parts = ("training", "test")
    rows = [
        [f"{site}, {name}"]
        + [number(summary["models"][name][part][m]) for part in parts for m in measures.values()]
        for site, summary in studies.items()
        for name in models
    ]
    header = ["", *(f"{part.title()} {measure}" for part in parts for measure in measures)]
    table(f"Jeddah's Table 4, {split} split", header, rows)


def bus(split):
    studies = {site: study(site, BUS, split) for site in SITES}
    genetic = [method.name for method in BUS[:3]]
    models = [f"{name} (pure GA)" for name in genetic] + [method.name for method in BUS]
    findings = {
        f"GA < RBFN < BPN on {each.upper()}": in_order(
            f"ga{each} (pure GA)", f"rbfn-{each}", f"bpn-{each}"
        )
        for each in ("td", "pdg", "rt")
    }
    names = [*models, "gradient boosting", "linear", "persistence", "mean"]
    by_site(f"Bus, {split} split", studies, names, findings)
    rows = [[name, *(acceptance(entries(s)[name]) for s in studies.values())] for name in names]
    table(f"The bus paper's criteria, {split} split", ["CORR (criteria met)", *studies], rows)


def acceptance(result):
    corr = result["test"]["corr"]
    return f"{'–' if np.isnan(corr) else f'{corr:.2f}'} ({len(result['criteria_passed'])})"


def main(*papers):
    runs = {"jeddah": (jeddah, "random"), "bus": (bus, "monthly")}
    with threadpool_limits(1):
        for paper in papers or runs:
            rebuild, its_split = runs[paper]
            rebuild(its_split)
            rebuild("time")


if __name__ == "__main__":
    main(*sys.argv[1:])
