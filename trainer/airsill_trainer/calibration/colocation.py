"""A co-location from end to end: the calibration, and how it did on data that it had not seen."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Floats
from airsill.core.quantities import QUANTITIES, RAW, quantity
from airsill.core.readings import Block
from airsill.core.time import iso
from airsill.errors import InputError, at, printable
from airsill.quality.calibration import Calibration
from airsill_trainer.calibration import epa, forms
from airsill_trainer.calibration.pairing import Pairs, means, paired
from airsill_trainer.calibration.sources import (
    column_blocks,
    is_header,
    own_signals,
    raw_blocks,
    read_colocation,
)
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, of_station, only_one, paths_among
from airsill_trainer.datasets.recording import Recording, stem_of
from airsill_trainer.datasets.vocabulary import as_name
from airsill_trainer.metrics import rmse
from airsill_trainer.progress import Progress, silent, tracked

VALID_FOR = timedelta(days=365)
LEAST_LATER_CORRELATION = 0.3
UNCERTAINTY_COVERS = 0.95
CLEARLY_WORSE = 1.5


class Request(Struct, frozen=True, kw_only=True):
    """Each field is the option of `airsill calibrate` of that name."""

    quantity: str
    terms: tuple[str, ...] | None = None
    reference_unit: str | None = None
    device: str | None = None
    sensor: str | None = None
    serial: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Fitted(Struct, frozen=True):
    """One box. `early` comes from the earlier half of the pairs alone, and `final` from all."""

    blocks: list[Block]
    pairs: Pairs
    ahead_s: float
    early: Calibration
    final: Calibration
    form: forms.Form
    trials: list[forms.Trial]

    @property
    def later(self) -> Pairs:
        return self.pairs.take(slice(len(self.pairs) // 2, None))


class Performance(Struct, frozen=True):
    """On the later half: over the pairs themselves, and over the means that EPA's targets use."""

    pairs: epa.Figures
    means: epa.Figures
    precision: epa.Precision
    checks: tuple[epa.Check, ...]


class Colocation(Struct, frozen=True, kw_only=True):
    calibration: Calibration
    is_named_after_file: bool
    column: str
    zone: tzinfo
    fitted: Fitted
    before: Performance
    after: Performance
    notes: tuple[str, ...]

    @property
    def is_worse(self) -> bool:
        """Than the uncorrected sensor, on held-out time."""
        return self.after.pairs.rmse > self.before.pairs.rmse


def colocate(
    sources: Sequence[Source],
    reference: Source,
    request: Request,
    options: FileOptions,
    progress: Progress = silent,
) -> Colocation:
    """Data that cannot give a sound calibration is an InputError."""
    name = _quantity(request.quantity)
    if options.calibration:
        raise InputError("a calibration is fitted to raw readings, so leave out --calibration.")
    progress("Reading", 0)
    boxes, true = read_colocation(sources, reference, name, options, request.reference_unit)
    box = only_one(of_station(boxes, options.station))
    header = true.origins[name] if is_header(reference) else ""
    true_blocks = list(column_blocks(true, name))

    def fitted_to(one: Recording) -> Fitted:
        asked = request.terms
        signals = own_signals(one, name, header, options) if asked is None else _terms(one, asked)
        return _fit(one, name, [signal for signal in signals if signal != name], true_blocks)

    progress("Fitting", 0)
    with at(f"{box.device}: "):
        fitted = fitted_to(box)
    beside = []
    for other in tracked([one for one in boxes if one is not box], "Other sensors", progress):
        with suppress(InputError):
            beside.append(fitted_to(other))
    before, after = _performance(name, fitted, beside, box.zone)
    paths = paths_among([] if header else [reference])
    is_unnamed = box.device in ("frame", *map(stem_of, paths_among(sources)))
    about = structs.replace(
        _identified(fitted, box, request, is_unnamed),
        reference=printable(header or (Path(paths[0]).name if paths else "a DataFrame"))[:200],
    )
    left_out = len(boxes) - 1 - len(beside)
    notes = [*box.notes, *(f"Reference: {note}" for note in true.notes if note not in box.notes)]
    return Colocation(
        calibration=about,
        is_named_after_file=is_unnamed and bool(about.device) and not request.device,
        column=box.origins.get(name + RAW, box.origins[name]),
        zone=box.zone,
        fitted=fitted,
        before=before,
        after=after,
        notes=(*notes, *_notes(box, name, fitted, left_out)),
    )


def _quantity(written: str) -> str:
    name = as_name(written)
    if not (name in QUANTITIES and (quantity(name).pollutant or name in ("rh", "temperature"))):
        raise InputError(f'--quantity is "{written}". Use a name such as pm25, no2, co2 or rh.')
    return name


def _terms(box: Recording, asked: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(map(as_name, asked)))
    if unknown := [name for name in names if name not in box.origins]:
        raise InputError(f'--terms: there is no "{unknown[0]}", only {", ".join(box.origins)}.')
    return names


def _fit(box: Recording, name: str, signals: list[str], reference: list[Block]) -> Fitted:
    serials = box.serials.get(name, ())
    blocks = raw_blocks(box, [name, *signals], serials[-1][0] if len(serials) > 1 else -math.inf)
    for what, own in (("sensor", blocks), ("reference", reference)):
        values = np.concatenate([b.values[:, b.names.index(name)] for b in own if name in b.names])
        _refuse_constant(what, values[np.isfinite(values)])
    pairs, ahead_s = paired(blocks, reference, name)
    _refuse_constant("sensor", pairs.reading)
    _refuse_constant("reference", pairs.reference)
    if (pairs.reading == pairs.reference).all():
        raise InputError("the sensor and the reference are the same data. Check --reference.")
    form, trials = forms.choose(pairs, name)
    _refuse_unrelated("", form, pairs, forms.LEAST_CORRELATION)
    final = forms.fit_with_peaks(form, pairs, name)
    earlier = pairs.take(slice(len(pairs) // 2))
    early_form = forms.choose(earlier, name)[0]
    early = forms.fit_with_peaks(early_form, earlier, name)
    fitted = Fitted(blocks, pairs, ahead_s, early, final, form, trials)
    for half, part in (("earlier", earlier), ("later", fitted.later)):
        _refuse_unrelated(f" in the {half} half", form, part, LEAST_LATER_CORRELATION)
    later = fitted.later
    error = rmse(forms.corrected(fitted.early, later) - later.reference)
    guessed = rmse(earlier.reference.mean() - later.reference)
    if error >= guessed and pairs.correlation < forms.LEAST_CORRELATION:
        raise InputError(
            f"the sensor does not follow its reference: calibrated on the earlier half, its RMSE "
            f"on the later is {error:.3g}, and a constant's is {guessed:.3g}. It may be failing."
        )
    if final.least_gain <= 0:
        raise InputError(
            "the sensor follows its reference only in a few peaks. Measure for longer."
        )
    _refuse_harmful(final, later)
    return fitted


def _refuse_harmful(final: Calibration, later: Pairs) -> None:
    before = rmse(later.reading - later.reference)
    after = rmse(forms.corrected(final, later) - later.reference)
    if after > CLEARLY_WORSE * before:
        raise InputError(
            f"the sensor seems to have changed on the way: a fit to all the data raises its RMSE "
            f"from {before:.3g} to {after:.3g} in the later half, from {iso(later.times[0])[:10]}. "
            "Give only the data since the change."
        )


def _refuse_constant(what: str, values: Floats) -> None:
    if len(values) > 1 and np.ptp(values) <= 1e-9 * abs(values[0]):
        raise InputError(
            f"the {what} is constant: it always reads {values[0]:g}. Check that it works, and "
            "measure where the air varies."
        )


def _refuse_unrelated(when: str, form: forms.Form, pairs: Pairs, least: float) -> None:
    if (found := forms.following(form, pairs)) < least:
        advice = _about_spikes(pairs) or "Check the columns, and that both sampled the same air."
        raise InputError(
            f"the sensor does not follow its reference{when}: their correlation is {found:.2f}, "
            f"and {least:g} is needed. {advice}"
        )


def _about_spikes(pairs: Pairs) -> str:
    """Empty unless the two agree without them."""
    for what, values, others in (
        ("reference", pairs.reference, pairs.reading),
        ("sensor", pairs.reading, pairs.reference),
    ):
        spikes = forms.lone_spikes(values, others)
        if spikes.any() and pairs.take(~spikes).correlation >= forms.LEAST_CORRELATION:
            return (
                f"The cause is {spikes.sum()} spike(s) of the {what} alone, the first of "
                f"{values[spikes][0]:g} at {iso(pairs.times[spikes][0])}. If they are faults, "
                "remove them, or give their error code with --missing."
            )
    return ""


def _performance(
    name: str, fitted: Fitted, beside: Sequence[Fitted], zone: tzinfo
) -> Iterator[Performance]:
    """Before the correction, and after it. Each of the other sensors gets its own."""
    later = fitted.later
    together = [later, *(_on_grid_of(later, one, name, fitted.ahead_s) for one in beside)]
    calibrations = [one.early for one in (fitted, *beside)]

    def longer(*columns: Floats) -> Floats:
        length_s = epa.mean_length_s(name)
        table = np.column_stack(columns)
        return epa.longer_means(later.times, table, later.interval_s, length_s, zone)

    for values in (
        [pairs.reading for pairs in together],
        list(map(forms.corrected, calibrations, together)),
    ):
        found = epa.figures(*longer(values[0], later.reference).T)
        between = epa.precision(longer(*values))
        checks = tuple(epa.checks(name, found, between))
        yield Performance(epa.figures(values[0], later.reference), found, between, checks)


def _on_grid_of(pairs: Pairs, other: Fitted, name: str, ahead_s: float) -> Pairs:
    starts = pairs.times - ahead_s + other.ahead_s
    own = means(other.blocks, [name, *other.pairs.signals], starts, pairs.interval_s)
    return structs.replace(pairs, reading=own.pop(name), signals=own)


def _identified(fitted: Fitted, box: Recording, request: Request, is_unnamed: bool) -> Calibration:
    """The final calibration, with whose it is, for when, and how sure."""
    pairs, later, name = fitted.pairs, fitted.later, fitted.final.quantity
    serials = box.serials.get(name, ())
    serial = request.serial or (serials[-1][1] if serials else "")
    made_up = is_unnamed or box.device == serial
    first, last = (datetime.fromtimestamp(time, UTC) for time in pairs.times[[0, -1]].tolist())
    errors = abs(forms.corrected(fitted.early, later) - later.reference)
    return structs.replace(
        fitted.final,
        unit=quantity(name).unit,
        device=request.device or ("" if serial and made_up else box.device),
        sensor=request.sensor or "",
        serial=serial,
        calibrated=first,
        since=request.since,
        until=request.until or (last + VALID_FOR).replace(hour=0, minute=0, second=0),
        covered=forms.span_of(pairs.reference),
        uncertainty=float(f"{np.quantile(errors, UNCERTAINTY_COVERS):.3g}"),
    )


def _notes(box: Recording, name: str, fitted: Fitted, left_out: int) -> Iterator[str]:
    if len(serials := box.serials.get(name, ())) > 1:
        time, serial = serials[-1]
        yield f"The sensor was swapped. Only {serial}'s readings, from {iso(time)}, were used."
    if fitted.early.terms.keys() != fitted.final.terms.keys():
        terms = ", ".join(fitted.early.terms) or "none"
        yield f"The earlier half alone led to other terms ({terms}). The figures are for those."
    if left_out:
        yield f"{left_out} other sensor(s) could not be calibrated, and do not count for precision."
