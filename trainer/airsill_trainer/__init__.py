"""Reads recordings, judges exposure, and trains and runs models. See docs/reference/python.md."""

from typing import TYPE_CHECKING

import airsill  # noqa: F401  # First, since it switches off onnxruntime's telemetry.

__all__ = ["assess", "assess_fleet", "average", "calibrate", "load_model", "read", "train"]

if TYPE_CHECKING:
    from airsill_trainer.api import assess, assess_fleet, average, calibrate, read
    from airsill_trainer.model_api import load_model, train
else:

    def __getattr__(name: str) -> object:
        # Loaded on use: the commands import this package, also in an install without pandas.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from airsill_trainer import api, model_api

        return getattr(api if hasattr(api, name) else model_api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
