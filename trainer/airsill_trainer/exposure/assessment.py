"""One device's data through the engine, and all that can be said of it."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from pathlib import Path

import numpy as np
from msgspec import Struct, field, structs

from airsill.alerts.episode import Episode
from airsill.cabin.roster import Duty, spans_by_vehicle
from airsill.cabin.service import Declared
from airsill.cabin.ventilation import Cabin
from airsill.core.columns import SERVICE
from airsill.core.intervals import Intervals
from airsill.core.periods import daily_bounds
from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.readings import Block
from airsill.core.resample import join, resample
from airsill.core.spans import Span
from airsill.core.time import DAY_S, HOUR_S
from airsill.core.units import Unit
from airsill.engine.batch import BatchRun
from airsill.errors import InputError, printable
from airsill.exposure.aqi import Aqi, hourly_aqi
from airsill.exposure.groups import EVERY_DEVICE, DeviceGroup, group_of
from airsill.exposure.limits import Kind, Limit
from airsill.exposure.options import SiteOptions, with_brief_scala
from airsill.exposure.period import PeriodResult, PeriodVerdicts
from airsill.exposure.verdicts import Result
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, paths_among
from airsill_trainer.exposure.levels import Level, level, totals
from airsill_trainer.exposure.sources import (
    DeviceData,
    asked_period,
    groups_among,
    in_period,
    interval_for,
    read_devices,
)
from airsill_trainer.exposure.years import ExceedanceCounter, YearCount, annual_means
from airsill_trainer.progress import Progress, silent

ALL_TIME = (-math.inf, math.inf)
NOT_ROSTERED = "The roster has no vehicle of exactly this name, so it was not applied."


class Criteria(Struct, frozen=True, kw_only=True):
    """What to judge by. The `guidelines` default to the profile's, and that to "bus"."""

    profile: str | None = None
    guidelines: Sequence[str | Limit] | None = None
    declared: Declared = field(default_factory=Declared)
    # Its local times are placed in each device's own zone.
    roster: tuple[Duty, ...] = ()
    brief_scala: bool = False
    only_ceilings: bool = False

    @property
    def is_bus(self) -> bool:
        return self.profile in (None, "bus")

    def or_else(self, group: DeviceGroup) -> "Criteria":
        """With what an agent judged by, where nothing else was asked for."""
        if self.profile is not None:
            return self
        guidelines = group.guidelines if self.guidelines is None else self.guidelines
        return structs.replace(self, profile=group.profile, guidelines=guidelines)

    def limits(self, on: date | None = None) -> tuple[Limit, ...]:
        guidelines = None if self.guidelines is None else tuple(self.guidelines)
        limits = DeviceGroup(EVERY_DEVICE, self.profile or "bus", guidelines).limits(on)
        if self.only_ceilings:
            return tuple(limit for limit in limits if limit.kind == "ceiling")
        return with_brief_scala(limits, self.declared.shifts) if self.brief_scala else limits


class Finding(Struct, frozen=True):
    """A limit's verdict with its worst window, and its years: exceedances, or annual means.

    `unjudged` are the stretches above the limit that had too little data for a verdict.
    """

    limit: Limit
    worst: Result
    counts: tuple[YearCount, ...] = ()
    years: tuple[Result, ...] = ()
    unjudged: tuple[Span, ...] = ()


class MinorFault(Struct, frozen=True):
    """All the notices of one kind about something that is no pollutant, such as temperature."""

    cause: str
    quantity: str
    count: int
    duration_s: float


class Assessment(Struct, frozen=True, kw_only=True):
    """A device over [start, end). `runs` are its intervals, without the long silences.

    `units` are its file's, and `unused_columns` the headers that are no known quantity.
    `rivals` are, by header, its other columns of a pollutant that exceeded a further limit.
    """

    device: str
    site: SiteOptions
    start: float
    end: float
    runs: tuple[Intervals, ...]
    off_duty: tuple[Span, ...]
    findings: tuple[Finding, ...]
    not_measured: tuple[Limit, ...]
    levels: tuple[Level, ...]
    alerts: tuple[Episode, ...]
    minor_faults: tuple[MinorFault, ...]
    aqi: tuple[Aqi, ...]
    notes: tuple[str, ...] = ()
    units: dict[str, Unit] = {}
    unused_columns: tuple[str, ...] = ()
    rivals: dict[str, "Assessment"] = {}

    @property
    def exceeded(self) -> list[Limit]:
        return [found.limit for found in self.findings if found.worst.verdict == "exceeded"]

    @property
    def off_duty_s(self) -> float:
        return sum(end - start for start, end in self.off_duty)

    @property
    def unjudged(self) -> list[str]:
        """The measured pollutants that no limit covers."""
        covered = {limit.quantity for limit in self.site.limits}
        return [level.quantity for level in self.levels if level.quantity not in covered]


def assess_sources(
    sources: Sequence[Source],
    options: FileOptions,
    criteria: Criteria,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    progress: Progress = silent,
) -> list[Assessment]:
    """Each device over [since, until). It is an error if none has usable readings.

    One that has none gets no `runs`, and the others' period. Its `rivals` follow each device.
    """
    groups = groups_among(sources)
    in_use = [*map(criteria.or_else, groups)] or [criteria]
    # A faulty pack is refused before a long file is read.
    limited = {limit.quantity for own in in_use for limit in own.limits()}
    assessments = []
    for data in read_devices(sources, options, since, until, limited):
        progress(f"Judging {printable(data.device)}", 0)
        own = criteria.or_else(group_of(groups, data.device))
        one = _with_rivals(data, own, asked_period(data.zone, since, until))
        assessments += [one, *one.rivals.values()]
    if not any(one.runs for one in assessments):
        names = ", ".join(Path(path).resolve().name for path in paths_among(sources)) or "frame"
        chosen = since or until or options.station
        advice = "Check --from, --to and --station." if chosen else "Try `airsill inspect`."
        raise InputError(f"{names}: no usable readings. {advice}")
    start, end = period_of(assessments)
    return [one if one.runs else structs.replace(one, start=start, end=end) for one in assessments]


def _with_rivals(source: DeviceData, criteria: Criteria, period: Span) -> Assessment:
    """The choice of one column for a pollutant must not hide what another column shows."""
    one = assess_device(source, criteria, period)
    duties = [duty for duty in criteria.roster if duty.vehicle == source.device]
    exceeding, notes = {}, {}
    for rival in source.rivals:
        roster = tuple(structs.replace(duty, vehicle=rival.recording.device) for duty in duties)
        own = structs.replace(criteria, roster=roster, only_ceilings=rival.peaks)
        other = assess_device(in_period(rival.recording, period), own, period)
        if _adds_to(one, other):
            exceeding[rival.header] = structs.replace(other, not_measured=())
            notes[rival.header] = f"--column '{rival.header}=ignore' leaves out {other.device}."
        elif other.findings:
            notes[rival.header] = f'"{rival.header}" was judged too, and exceeds no further limit.'
    unused = tuple(header for header in one.unused_columns if header not in notes)
    return structs.replace(
        one, rivals=exceeding, notes=(*one.notes, *notes.values()), unused_columns=unused
    )


def _adds_to(one: Assessment, rival: Assessment) -> bool:
    return any(limit not in one.exceeded for limit in rival.exceeded)


def period_of(assessments: Sequence[Assessment]) -> Span:
    """From the first of their starts to the last of their ends."""
    measured = [one for one in assessments if one.runs]
    return min(one.start for one in measured), max(one.end for one in measured)


def assess_device(source: DeviceData, criteria: Criteria, period: Span = ALL_TIME) -> Assessment:
    """By the editions in force on the last day of the data, a stray future stamp apart."""
    latest_believable = max(source.first, time.time())
    last = datetime.fromtimestamp(min(source.last, latest_believable), source.zone)
    limits, is_bus = criteria.limits(last.date()), criteria.is_bus
    roster = spans_by_vehicle(criteria.roster, source.zone)
    site = SiteOptions(
        interval_s=interval_for(source, limits, criteria.declared.shifts),
        limits=limits,
        zone=source.zone,
        declared=structs.replace(criteria.declared, roster=roster) if roster else criteria.declared,
        parks=is_bus,
        cabin=Cabin() if is_bus else None,
    )
    assessment = assess_data(source.device, site, source.data, period)
    notes = source.notes + ((NOT_ROSTERED,) if roster and source.device not in roster else ())
    judged = {limit.quantity for limit in limits}
    unused = (header for name, header in source.other_columns.items() if name not in judged)
    pauses_s = source.scheduled_pauses_s()
    return structs.replace(
        assessment,
        alerts=tuple(alert for alert in assessment.alerts if not _is_pause(alert, pauses_s)),
        notes=notes,
        units=source.units,
        unused_columns=tuple(sorted(set(unused))),
    )


def _is_pause(alert: Episode, pauses_s: dict[str, float]) -> bool:
    """A sampler that runs on every sixth day leaves gaps, but has no fault."""
    lasted_s = (alert.end or math.inf) - alert.start
    return alert.cause == "silent" and lasted_s <= pauses_s.get(alert.quantity, 0)


def assess_data(
    device: str, site: SiteOptions, data: Sequence[Block] | Intervals, period: Span = ALL_TIME
) -> Assessment:
    """An infinite end of the `period` stands for the first measurement, or the last."""
    quarters = _quarter_hours(site.limits)
    verdicts, counter = PeriodVerdicts(device), ExceedanceCounter(site)
    batch = BatchRun(device, structs.replace(site, limits=site.limits + quarters), data)
    episodes: dict[str, Episode] = {}
    stretches: list[list[Intervals]] = []
    closed = None
    for step in batch.steps():
        verdicts.add(step.stats)
        counter.add(step.stats)
        episodes |= {episode.id: episode for episode in step.episodes}
        if step.intervals.start != closed:
            stretches.append([])
        closed = step.intervals.end
        piece = _trimmed(step.intervals)
        if len(piece):
            stretches[-1].append(piece)

    runs = tuple(join(pieces) for pieces in stretches if pieces)
    start, end, length_s = _extent(runs, period)
    off_duty = tuple(batch.off_duty(start, end))
    on_duty_s = length_s - sum(stop - begin for begin, stop in off_duty)

    def counted_s(name: str) -> float:
        """The time in service, and whatever was measured outside it."""
        return max(on_duty_s + totals(runs, name).off_duty_s, 1.0)

    findings = {
        limit: _annual_finding(device, limit, runs, site)
        if limit.kind == "year"
        else _finding(limit, verdicts.judge(limit, runs, counted_s(limit.quantity)), counter)
        for limit in site.limits
    }
    measured = filter(None, map(verdicts.highest_dose, quarters))
    # What a sensor did after the period is no part of it.
    raised = (e for e in episodes.values() if e.cause == "limit" or e.start < period[1])
    alerts = sorted(raised, key=lambda episode: episode.start)
    return Assessment(
        device=device,
        site=site,
        start=start,
        end=end,
        runs=runs,
        off_duty=off_duty,
        findings=tuple(finding for finding in findings.values() if finding),
        not_measured=tuple(limit for limit, finding in findings.items() if not finding),
        levels=tuple(level(runs, counted_s(quarter.quantity), quarter) for quarter in measured),
        alerts=tuple(alert for alert in alerts if not _is_minor(alert)),
        minor_faults=_summed_up(list(filter(_is_minor, alerts)), end),
        aqi=tuple(_aqi(runs, site)),
    )


def shifts(whole: Assessment, period: Span) -> Iterator[Assessment]:
    """Each shift in the `period`, judged on its own intervals alone. It may have none."""
    site, (first, last) = whole.site, period
    limits = tuple(limit for limit in site.limits if limit.kind != "year")
    times = np.append(np.arange(first, last, DAY_S / 2), last)
    declared = {
        (start, end): shift
        for shift in site.declared.shifts
        for start, end in np.transpose(daily_bounds(times, site.zone, shift)).tolist()
        if start < last and end > first
    }
    of_rivals = {header: shifts(rival, period) for header, rival in whole.rivals.items()}
    for (start, end), shift in sorted(declared.items()):
        parts = [part for run in whole.runs if len(part := _trimmed(run.between(start, end)))]
        alone = structs.replace(site, limits=limits, declared=Declared((shift,)), parks=True)
        one = assess_data(whole.device, alone, join(parts) if parts else (), (start, end))
        alerts = (e for e in whole.alerts if e.start <= end and (e.end or math.inf) > start)
        rivals = {header: next(own) for header, own in of_rivals.items()}
        yield structs.replace(
            one,
            start=start,
            end=end,
            findings=tuple(structs.replace(finding, counts=()) for finding in one.findings),
            alerts=tuple(alerts),
            aqi=tuple(aqi for aqi in whole.aqi if start < aqi.time <= end),
            notes=whole.notes,
            units=whole.units,
            unused_columns=whole.unused_columns,
            rivals={header: own for header, own in rivals.items() if _adds_to(one, own)},
        )


def _extent(runs: Sequence[Intervals], period: Span) -> tuple[float, float, float]:
    """The period's start, end and length. A first or last reading may lie inside its interval."""
    if not runs:
        return 0.0, 0.0, 0.0
    (start, end), first, last = period, runs[0], runs[-1]
    edges = {}
    if start == -math.inf:
        start = first.start
        edges[start] = first.coverage[0]
    if end == math.inf:
        end = last.end
        edges[end - last.interval_s] = last.coverage[-1]
    spare = sum(1 - float(coverage.max()) for coverage in edges.values())
    return start, end, end - start - spare * first.interval_s


def _finding(
    limit: Limit, judged: PeriodResult | None, counter: ExceedanceCounter
) -> Finding | None:
    if judged is None:
        return None
    return Finding(limit, judged.result, tuple(counter.counts(limit)), unjudged=judged.unjudged)


def _annual_finding(
    device: str, limit: Limit, runs: Sequence[Intervals], site: SiteOptions
) -> Finding | None:
    years = tuple(annual_means(device, limit, runs, site.zone))
    return Finding(limit, max(years, key=_badness), years=years) if years else None


def _is_minor(episode: Episode) -> bool:
    return episode.cause != "limit" and not quantity(episode.quantity).pollutant


def _summed_up(notices: Sequence[Episode], end: float) -> tuple[MinorFault, ...]:
    lengths: dict[tuple[str, str], list[float]] = defaultdict(list)
    for notice in notices:
        lengths[notice.cause, notice.quantity].append(max((notice.end or end) - notice.start, 0))
    return tuple(MinorFault(*kind, len(each), sum(each)) for kind, each in lengths.items())


def unreachable_limit(name: str, kind: Kind, window_s: float, unit: str) -> Limit:
    """One that nothing exceeds, so that the engine finds the worst of its windows."""
    return Limit(
        guideline="",
        quantity=name,
        kind=kind,
        window_s=window_s,
        value=math.inf,
        unit=unit,
        alerts=False,
    )


def _quarter_hours(limits: Sequence[Limit]) -> tuple[Limit, ...]:
    """For each quantity's worst 15 minutes."""
    units = {limit.quantity: limit.unit for limit in limits}
    names = [name for name, about in QUANTITIES.items() if about.pollutant]
    return tuple(
        unreachable_limit(name, "stel", HOUR_S / 4, quantity(name).unit or units[name])
        for name in dict.fromkeys((*names, *units))
    )


def _trimmed(run: Intervals) -> Intervals:
    """From the first interval in which anything was measured to the last."""
    rows = np.flatnonzero(run.coverage[:, [name != SERVICE for name in run.names]].any(axis=1))
    return run.rows(int(rows[0]), int(rows[-1]) + 1) if len(rows) else run.rows(0, 0)


def _aqi(runs: Sequence[Intervals], site: SiteOptions) -> Iterator[Aqi]:
    if not site.reports_aqi:
        return
    for run in runs:
        offset = datetime.fromtimestamp(run.start, site.zone).utcoffset()
        yield from hourly_aqi(resample(run, HOUR_S, -offset.total_seconds() if offset else 0))


def _badness(year: Result) -> tuple[bool, float]:
    exceeded = year.verdict == "exceeded"
    return exceeded, (year.value if exceeded else year.lower_bound) or 0.0
