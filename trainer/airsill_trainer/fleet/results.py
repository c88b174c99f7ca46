"""A review as tables, which are the lists of `--json` and the CSV files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from airsill.storage.csv_export import inert
from airsill_trainer.fleet.hotspots import Spot, hot_spots
from airsill_trainer.fleet.review import Review

FINDING_KEYS = ("device", "kind", "since", "evidence", "advice", "quantity")
EFFECT_KEYS = ("what", "quantity", "changed", "unchanged", "percent", "low", "high", "verdict")
CSV_FILES = ("findings", "vehicles", "routes", "hours")
DECIMALS = 3


def tables(review: Review) -> dict[str, pd.DataFrame]:
    return {
        "findings": _table(review.findings, FINDING_KEYS).astype({"since": str}),
        "vehicles": review.vehicles.round(DECIMALS),
        "unchecked": _table(review.unchecked, ("device", "kind", "reason", "partly")),
        "routes": review.routes.round(DECIMALS),
        "hours": review.hours.round(DECIMALS),
        "changes": _table(review.effects, EFFECT_KEYS),
        "hotspots": _table(hot_spots(review.spots), Spot.__struct_fields__),
        "notes": _table([*review.unread, *review.notes], ("device", "note")),
    }


def document(review: Review) -> dict[str, Any]:
    """What is missing is None."""
    return {
        key: json.loads(table.to_json(orient="records")) for key, table in tables(review).items()
    }


def write_csv_files(review: Review, folder: Path) -> None:
    """With drivers.csv if they were judged, which only its owner can read."""
    found = tables(review)
    for name in CSV_FILES:
        _write_csv(folder / f"{name}.csv", found[name])
    if review.drivers is not None:
        private = folder / "drivers.csv"
        private.unlink(missing_ok=True)
        private.touch(0o600)
        _write_csv(private, review.drivers)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    table.astype(object).map(inert).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def _table(records: Iterable[object], keys: tuple[str, ...]) -> pd.DataFrame:
    rows = [[getattr(record, key) for key in keys] for record in records]
    return pd.DataFrame(rows, columns=list(keys))
