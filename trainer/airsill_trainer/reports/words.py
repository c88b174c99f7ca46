"""How the terminal and the report put an assessment into words.

A pollutant has one unit throughout, its file's, to which its limits are converted.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

from airsill.core.quantities import quantity
from airsill.core.units import Unit
from airsill.exposure.limits import Limit
from airsill.exposure.verdicts import ROUNDING, Result
from airsill_trainer.exposure.assessment import Assessment, Finding, MinorFault
from airsill_trainer.exposure.levels import Level
from airsill_trainer.formatting import number

AREA_MONITORING = (
    "This is area monitoring, not personal sampling: it describes the air at the sensor, "
    "which may differ from the air that any one person breathed."
)
UNCONFIRMED = "Not confirmed against a source. Check it before you rely on it."
# More would push what to do off a phone's first screen. The sections have them all.
MOST_NAMED = 3
DIGITS = 4
TONES = {"exceeded": "bad", "unknown": "warn", "within": "good"}
MINOR_FAULTS = {"clock": "on a wrong clock", "saturated": "at full scale", "baseline": "too low"}
AVERAGES = {
    "rolling": "{} mean",
    "clock_hour": "hourly mean",
    "day": "daily mean",
    "year": "annual mean",
    "max_8h": "daily max. {} mean",
    "twa": "{} TWA",
    "stel": "{} STEL",
    "ceiling": "ceiling",
}


def label(measured: str) -> str:
    return quantity(measured).label


def average(limit: Limit) -> str:
    return AVERAGES[limit.kind].format(limit.window)


def judged(limit: Limit) -> str:
    return f"{label(limit.quantity)} {average(limit)}"


def name(limit: Limit) -> str:
    return f"{limit.guideline} {judged(limit)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str], most: int | None = None) -> str:
    """Each once, as in "CO, NO2 and 3 more"."""
    each = list(dict.fromkeys(names))
    if most and len(each) > most + 1:
        each[most:] = [f"{len(each) - most:,} more"]
    return " and ".join(filter(None, (", ".join(each[:-1]), *each[-1:])))


def unit(one: Assessment, measured: str) -> Unit:
    """The one unit of a quantity: its file's, or else the stored one."""
    own = one.units.get(measured)
    if own and own.scale != 1 and not own.offset:
        return Unit(_typeset(own.name), own.scale)
    of_limits = (limit.unit for limit in one.site.limits if limit.quantity == measured)
    return Unit(quantity(measured).unit or _typeset(next(of_limits, "")))


def in_unit(one: Assessment, limit: Limit, figure: float) -> float:
    """A figure in its limit's own unit, in the unit that is shown."""
    return figure * limit.scale / unit(one, limit.quantity).scale


def amount(one: Assessment, limit: Limit, figure: float | None, digits: int = DIGITS) -> str:
    """A figure in its limit's own unit, as it is shown."""
    if figure is None:
        return number(None)
    return f"{number(in_unit(one, limit, figure), digits)} {unit(one, limit.quantity).name}"


def is_converted(one: Assessment, limit: Limit) -> bool:
    return not math.isclose(in_unit(one, limit, 1), 1)


def published(limit: Limit) -> str:
    return f"{limit.value:,.6g} {_typeset(limit.unit)}"


def threshold(one: Assessment, limit: Limit, digits: int = DIGITS) -> str:
    if not is_converted(one, limit):
        return published(limit)
    text = number(in_unit(one, limit, limit.value), digits)
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return f"{text} {unit(one, limit.quantity).name}"


def compared(one: Assessment, limit: Limit, result: Result) -> tuple[str, str]:
    """The figure and its limit, with the digits to tell them apart. ≥ marks a lower bound."""
    apart = (
        digits
        for digits in range(DIGITS, 9)
        if amount(one, limit, result.value, digits) != amount(one, limit, limit.value, digits)
    )
    digits = next(apart, DIGITS)
    partial = result.kind in ("twa", "stel") and result.coverage < 1 - 1e-6
    mark = "≥ " if result.saturated or partial else ""
    return mark + amount(one, limit, result.value, digits), threshold(one, limit, digits)


def local(time: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M}"


def span(start: float, end: float, zone: tzinfo) -> str:
    first, last = local(start, zone), local(end, zone)
    return f"{first} to {last.removeprefix(first[:11])}"


def period(one: Assessment) -> str:
    return f"{span(one.start, one.end, one.site.zone)} ({one.site.zone})"


def window(result: Result, zone: tzinfo) -> str:
    """When a result's window was: a year, a day, a minute or a span."""
    middle = local((result.start + result.end) / 2, zone)
    named = {"year": middle[:4], "day": middle[:10], "ceiling": local(result.start, zone)}
    return named.get(result.kind) or span(result.start, result.end, zone)


def service(one: Assessment) -> str:
    """The declared shifts, and the time off duty."""
    hours = [f"{shift.start:%H:%M} to {shift.end:%H:%M}" for shift in one.site.declared.shifts]
    declared = f"Shift{'s' * (len(hours) > 1)}: {', '.join(hours)}. " if hours else ""
    if not one.off_duty_s:
        return f"{declared}Time off duty: none."
    return (
        f"{declared}Time off duty: {length(one.off_duty_s)} of {length(one.end - one.start)}. "
        "It is no gap, and whatever was measured in it still counts."
    )


def unsampled(levels: Sequence[Level]) -> str:
    """The pollutants' time in service without readings, longest first; "" if there is none."""
    gaps: dict[str, list[str]] = defaultdict(list)
    for level in sorted(levels, key=lambda level: -level.unsampled_s):
        if level.unsampled_s >= 1:
            gaps[length(level.unsampled_s)].append(label(level.quantity))
    return _longest([f"{listed(names, MOST_NAMED)} for {time}" for time, names in gaps.items()])


def untrusted(levels: Sequence[Level]) -> str:
    """The pollutants whose sensors were in doubt, gravest first; "" if none was."""
    ranked = sorted(levels, key=lambda level: (level.saturated, level.doubted_s), reverse=True)
    return _longest([f"{label(x.quantity)} {doubts(x)}" for x in ranked if doubts(x)])


def doubts(level: Level) -> str:
    """Why its readings could not all show that a limit was kept; "" if they could."""
    times = {"stuck": level.stuck_s, "in doubt": level.doubted_s - level.stuck_s}
    named = [f"{word} for {length(seconds)}" for word, seconds in times.items() if seconds >= 1]
    return ", ".join(named + ["at full scale"] * level.saturated)


def about_limits(one: Assessment) -> list[str]:
    """Where the limits that are shown are not simply the guidelines' own."""
    limits = [found.limit for found in one.findings]
    sentences = [f"* {UNCONFIRMED}"] * any(not limit.confirmed for limit in limits)
    if converted := [label(limit.quantity) for limit in limits if is_converted(one, limit)]:
        sentences.append(f"Limits of {listed(converted)} are converted to the data's unit.")
    return sentences + adjustments(one)


def adjustments(one: Assessment) -> list[str]:
    limits = (found.limit for found in one.findings if found.limit.adjustment)
    return [f"The {name(x)} limit of {published(x)} is {x.adjustment}." for x in limits]


def unused_columns(one: Assessment, most: int | None = None) -> str:
    headers = listed((f'"{header}"' for header in one.unused_columns), most)
    return f"Other columns, not judged: {headers}."


def length(seconds: float) -> str:
    """In its two largest units, such as "3 d 4 h" or "12 min 30 s"."""
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "none"


def percent(share: float) -> str:
    """Rounded down, so that a gap never reads as 100 %, nor 74.6 % as enough."""
    return "<1 %" if 0 < share < 0.01 else f"{int(share * 100 + 1e-6)} %"


def remark(one: Assessment, finding: Finding) -> str:
    """Why a limit is unknown; or how an exceedance is certain, and what qualifies it."""
    limit, worst = finding.limit, finding.worst
    if worst.verdict != "exceeded":
        return why_unknown(finding, one.site.zone)
    remarks = [worst.reason, allowance(finding)]
    if limit.kind != "ceiling" and worst.coverage < limit.min_coverage - ROUNDING:
        remarks.append(
            f"even with gaps as zero, at {amount(one, limit, worst.lower_bound)}: "
            f"{percent(worst.coverage)} of that time was measured"
        )
    return "; ".join(filter(None, remarks))


def allowance(finding: Finding) -> str:
    kept = {count.verdict for count in finding.counts} == {"within"}
    return "every year kept to its allowance" if kept else ""


def why_unknown(finding: Finding, zone: tzinfo) -> str:
    """The engine's reason, with its minutes in local time; "" for any other verdict."""
    worst = finding.worst
    if worst.verdict != "unknown":
        return ""
    if stretches := finding.unjudged:
        named = [f"from {span(*stretch, zone)}" for stretch in stretches[:MOST_NAMED]]
        if more := len(stretches) - len(named):
            named.append(counted(more, "more time"))
        when = " and ".join(named)
        return f"the air was above the limit {when}, with too little trusted data to judge it"
    return worst.reason


def not_measured(limits: Sequence[Limit]) -> str:
    packs: dict[str, dict[str, None]] = {}
    for limit in limits:
        packs.setdefault(limit.guideline, {})[label(limit.quantity)] = None
    return "; ".join(f"{', '.join(names)} ({pack})" for pack, names in packs.items())


def aqi(one: Assessment) -> str:
    worst = max(one.aqi, key=lambda hour: hour.value)
    last = one.aqi[-1]
    return "{}: highest {}; latest {}.".format(
        worst.edition,
        *(
            f"{'at least ' if hour.saturated else ''}{hour.value} ({hour.category}, "
            f"{label(hour.quantity)}) at {local(hour.time, one.site.zone)}"
            for hour in (worst, last)
        ),
    )


def minor_faults(faults: Sequence[MinorFault]) -> str:
    each = (
        f"{'GPS' if fault.quantity == 'lat' else label(fault.quantity)} "
        f"{MINOR_FAULTS.get(fault.cause, fault.cause)} "
        f"{'once' if fault.count == 1 else f'{fault.count:,} times'}, "
        f"for {length(max(fault.duration_s, 1))}"
        for fault in faults
    )
    return f"Minor faults, of sensors that measure no pollutant: {'; '.join(each)}."


def _longest(phrases: list[str]) -> str:
    return "; ".join(phrases[:MOST_NAMED]) + "; others less" * (len(phrases) > MOST_NAMED)


def _typeset(written: str) -> str:
    return written.replace("ug/", "µg/").replace("/m3", "/m³")
