"""Values worked out from other sensors' readings: dry PM, and the ventilation state."""

from collections.abc import Sequence

import numpy as np

from airsill.core.arrays import Floats
from airsill.core.quantities import RAW, category
from airsill.core.readings import INVALID, SensorSpec
from airsill.quality.calibration import Calibration

MOVING_M_S = 0.5
PARTICLE_DENSITY_G_CM3 = 1.65
# The growth factor diverges toward saturation. Stopping here errs toward more PM, not less.
HIGHEST_RH = 95.0
CORRECTED = {"kohler": ("pm1", "pm25", "pm10"), "epa-purpleair": ("pm25",), None: ()}
VENTILATION_LEVELS = ("idle_open", "idle_closed", "running")
VENTILATION = tuple(category("ventilation", level) for level in VENTILATION_LEVELS)


def dry_mass(pm: Floats, rh: Floats, spec: SensorSpec) -> Floats:
    """Optical PM without the water on its particles; unchanged where `rh` is NaN.

    "kohler" is Crilley et al. (2018). "epa-purpleair" is Barkjohn et al. (2021), with their
    extension for smoke, and takes a Plantower's CF=1 value.
    """
    if spec.humidity_correction == "kohler":
        water = np.minimum(rh, HIGHEST_RH) / 100
        dry = pm / (1 + spec.kappa / PARTICLE_DENSITY_G_CM3 * water / (1 - water))
    else:
        smoke = 0.46 * pm + 3.93e-4 * pm**2 + 2.97
        dry = np.maximum(np.where(pm > 343, smoke, 0.524 * pm - 0.0862 * rh + 5.75), 0)
    return np.where(np.isnan(rh), pm, dry)


def ventilation(speed: Floats, doors: Floats) -> Floats:
    """A column per name in `VENTILATION`, at each reading of the speed."""
    running = speed > MOVING_M_S
    states = np.column_stack((~running & (doors > 0.5), ~running & (doors <= 0.5), running))
    known = np.isfinite(speed) & states.any(axis=1)
    unknown = np.where(np.isnan(speed), np.nan, INVALID)
    return np.where(known[:, None], states, unknown[:, None])


def dried(spec: SensorSpec) -> list[str]:
    """The quantities that its humidity correction is for."""
    return [name for name in CORRECTED[spec.humidity_correction] if name not in spec.fitted]


def uncorrected(names: tuple[str, ...], values: Floats, name: str) -> Floats:
    """A quantity's column, with its `<name>_raw` in the rows that have one."""
    column = values[:, names.index(name)]
    if name + RAW not in names:
        return column
    raw = values[:, names.index(name + RAW)]
    return np.where(np.isnan(raw), column, raw)


def adjustments(
    names: tuple[str, ...], spec: SensorSpec, used: Sequence[Calibration] = ()
) -> list[str]:
    """In words, what is done to a sensor's readings. It is stored beside them."""
    method = f"kohler, kappa {spec.kappa:g}" if spec.humidity_correction == "kohler" else None
    fitted = [one.quantity for one in used if not one.in_settings]
    lines = [f"{c.quantity}: {'' if c.in_settings else 'calibration '}{c.name}" for c in used]
    lines += [
        f"{name}: humidity by {method or spec.humidity_correction}"
        for name in CORRECTED[spec.humidity_correction]
        if name in names and name not in fitted
    ]
    return [*lines, spec.note] if spec.note else lines
