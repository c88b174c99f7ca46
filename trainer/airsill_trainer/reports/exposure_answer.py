"""What the reader of an exposure report must know first. It repeats verdicts, and makes none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from airsill.alerts.incidents import SEVERITIES
from airsill_trainer.exposure.assessment import Assessment, Finding
from airsill_trainer.exposure.levels import Level
from airsill_trainer.reports import exposure_alerts, words
from airsill_trainer.reports.words import MOST_NAMED

NO_DATA = "No usable readings of any pollutant"
NO_DATA_ADVICE = "Check the sensors' power and connection. No readings do not mean clean air."
NO_ACTION = "The limits that were judged call for no action."
UNKNOWN_ADVICE = "Unknown is not safe: measure again, with sound sensors and for long enough."


class FirstScreen(Struct, frozen=True):
    """`points` has the sentences under each label, and none that is empty."""

    tone: str
    headline: str
    points: dict[str, list[str]]


def answer(one: Assessment) -> FirstScreen:
    in_rivals = [f'"{header}": {_exceedances(rival)[0]}' for header, rival in one.rivals.items()]
    advice = [*(_advice(rival)[0] for rival in one.rivals.values()), *_advice(one)]
    points = {
        "Exceeded": _exceedances(one) + in_rivals[:MOST_NAMED],
        "What to do": [text for text in dict.fromkeys(advice) if text != NO_ACTION] or advice,
        "Not measured": _gaps(one),
        "Not trusted": [f"{doubts}."] if (doubts := words.untrusted(one.levels)) else [],
        "Not judged": _not_judged(one),
    }
    return FirstScreen(*headline(one), {label: said for label, said in points.items() if said})


def answer_for_all(devices: Sequence[Assessment], shifts: Sequence[Assessment]) -> FirstScreen:
    """Of several devices, or of one and its shifts."""
    own = answer(devices[0]) if len(devices) == 1 else _across(devices)
    lost = Counter(shift.device for shift in shifts if not shift.levels)
    if not lost:
        return own
    named = (f"{words.counted(count, 'shift')} of {device}" for device, count in lost.items())
    gaps = [f"No usable readings in {words.listed(named, MOST_NAMED)}."]
    points = own.points | {"Not measured": gaps + own.points.get("Not measured", [])}
    return FirstScreen(own.tone, own.headline, points)


def headline(one: Assessment) -> tuple[str, str]:
    """Its tone and its words."""
    limits = words.counted(len(one.findings), "limit")
    if worst := leading_exceedances(one):
        names = words.listed(words.label(found.limit.quantity) for found in worst)
        return "bad", f"{names} exceeded {len(with_verdict(one, 'exceeded'))} of {limits}"
    if one.rivals:
        headers = words.listed((f'"{header}"' for header in one.rivals), MOST_NAMED)
        return "bad", f"Limits exceeded in {headers}"
    if unknown := with_verdict(one, "unknown"):
        return "warn", f"No exceedance shown, but {len(unknown)} of {limits} unknown"
    if one.findings:
        return "good", f"Within {len(one.findings)} of {limits} for what was measured"
    return "warn", "No limit applies to what was measured" if one.levels else NO_DATA


def with_verdict(one: Assessment, verdict: str) -> list[Finding]:
    return [found for found in one.findings if found.worst.verdict == verdict]


def leading_exceedances(one: Assessment) -> list[Finding]:
    """Each pollutant's gravest exceedance, gravest first."""
    leading: dict[str, Finding] = {}
    for found in sorted(with_verdict(one, "exceeded"), key=_gravity, reverse=True):
        leading.setdefault(found.limit.quantity, found)
    return list(leading.values())


def _gravity(found: Finding) -> tuple[int, bool, bool, float]:
    """At one severity a ceiling comes first, and an annual limit, which does not say when, last."""
    limit = found.limit
    excess = (found.worst.value or 0) / limit.value
    return SEVERITIES.index(limit.severity), limit.kind == "ceiling", limit.kind != "year", excess


def _exceedances(one: Assessment) -> list[str]:
    leading = leading_exceedances(one)
    sentences = [_exceedance(one, found) for found in leading[:MOST_NAMED]]
    if rest := [words.label(found.limit.quantity) for found in leading[MOST_NAMED:]]:
        sentences.append(f"Also {words.listed(rest)}.")
    return sentences


def _exceedance(one: Assessment, found: Finding) -> str:
    limit = found.limit
    value, threshold = words.compared(one, limit, found.worst)
    repeated = (
        exposure_alerts.how_often(one, group)
        for group in exposure_alerts.groups(one)
        if group.alert.limit and group.alert.quantity == limit.quantity and len(group.events) > 1
    )
    clauses = (
        f"{words.judged(limit)} {value} against {threshold} ({limit.guideline}), "
        + words.window(found.worst, one.site.zone),
        limit.adjustment and f"the limit is {limit.adjustment}",
        "" if limit.confirmed else "the limit is not confirmed",
        *repeated,
        found.worst.reason,
        words.allowance(found),
    )
    return f"{'; '.join(filter(None, clauses))}."


def _advice(one: Assessment) -> list[str]:
    """The packs' advice for what was exceeded, and the engine's for the sensors."""
    if not one.levels:
        return [NO_DATA_ADVICE]
    subjects: dict[str, list[str]] = defaultdict(list)
    for found in leading_exceedances(one):
        subjects[_remedy(one, found)].append(words.label(found.limit.quantity))
    sensors: dict[str, str] = {}
    for group in exposure_alerts.groups(one):
        if group.alert.cause != "limit":
            sensors.setdefault(group.subject, group.alert.advice)
    for sensor, text in sensors.items():
        subjects[text].append(sensor)
    advice = [f"{words.listed(names, MOST_NAMED)}: {text}" for text, names in subjects.items()]
    if with_verdict(one, "unknown"):
        advice.append(UNKNOWN_ADVICE)
    if not one.findings:
        advice.append("Choose other limits with --guidelines.")
    if len(advice) > MOST_NAMED + 1:
        advice[MOST_NAMED:] = ["The alerts have more."]
    return advice or [NO_ACTION]


def _remedy(one: Assessment, leading: Finding) -> str:
    """A report is read later, so the advice of the longest window serves it best."""
    alike = (
        found.limit
        for found in with_verdict(one, "exceeded")
        if found.limit.quantity == leading.limit.quantity
        and found.limit.severity == leading.limit.severity
    )
    return max(alike, key=lambda limit: limit.window_s).advice


def _gaps(one: Assessment) -> list[str]:
    if not one.levels:
        return []
    gaps = words.unsampled(one.levels)
    sentences = [f"In service: {gaps}." if gaps else "No gap in the time in service."]
    if one.not_measured:
        sentences.append(f"No readings, so not judged: {words.not_measured(one.not_measured)}.")
    return sentences


def _not_judged(one: Assessment) -> list[str]:
    limits: dict[str, list[str]] = defaultdict(list)
    for found in with_verdict(one, "unknown"):
        name = f"{words.judged(found.limit)} ({words.threshold(one, found.limit)})"
        limits[words.why_unknown(found, one.site.zone)].append(name)
    sentences = [
        f"{words.listed(names, MOST_NAMED)}: unknown, as {why}." for why, names in limits.items()
    ]
    if len(sentences) > MOST_NAMED + 1:
        sentences[MOST_NAMED:] = ["The verdicts give the reasons for the other unknown limits."]
    if one.unjudged:
        names = ", ".join(map(words.label, one.unjudged))
        sentences.append(f"Measured, but no limit covers it: {names}.")
    if one.unused_columns:
        sentences.append(words.unused_columns(one, MOST_NAMED))
    return sentences


def _across(devices: Sequence[Assessment]) -> FirstScreen:
    exceeded = [one for one in devices if with_verdict(one, "exceeded")]
    exceeded.sort(key=lambda one: _gravity(leading_exceedances(one)[0]), reverse=True)
    silent = [one for one in devices if not one.levels]
    unsure = [one for one in devices if with_verdict(one, "unknown") or not one.findings]
    of_all = f"of {len(devices)} devices"
    if exceeded:
        tone, said = "bad", f"Limits exceeded on {len(exceeded)} {of_all}"
    elif unsure:
        tone, said = "warn", f"No exceedance shown, but {len(unsure)} {of_all} not fully judged"
    else:
        tone, said = "good", f"All {len(devices)} devices within their limits for what was measured"
    with_advice = (one for one in devices if _advice(one) != [NO_ACTION])
    to_act_on = list({one.device: one for one in (*exceeded, *silent, *with_advice)}.values())
    points = {
        "Exceeded": _each(exceeded, lambda one: _exceedances(one)[0]),
        "What to do": _each(to_act_on, lambda one: _advice(one)[0]) or [NO_ACTION],
        "Not measured": _named("No usable readings from {}.", silent)
        + _longest(devices, words.unsampled, lambda level: level.unsampled_s),
        "Not trusted": _longest(devices, words.untrusted, lambda level: level.doubted_s),
        "Not judged": _named("Some limits on {}.", [one for one in unsure if one.levels]),
    }
    return FirstScreen(tone, said, {label: lines for label, lines in points.items() if lines})


def _each(devices: Sequence[Assessment], sentence: Callable[[Assessment], str]) -> list[str]:
    """A sentence for each of the first few, and the names of the rest."""
    first = [f"{one.device}: {sentence(one)}" for one in devices[:MOST_NAMED]]
    return first + _named("Also {}.", devices[MOST_NAMED:])


def _longest(
    devices: Sequence[Assessment],
    phrase: Callable[[Sequence[Level]], str],
    seconds: Callable[[Level], float],
) -> list[str]:
    """The devices of which there is a `phrase`, by their pollutant with the most `seconds`."""
    concerned = [one for one in devices if phrase(one.levels)]
    concerned.sort(key=lambda one: max(map(seconds, one.levels)), reverse=True)
    return _each(concerned, lambda one: f"{phrase(one.levels)}.")


def _named(sentence: str, devices: Sequence[Assessment]) -> list[str]:
    names = words.listed((one.device for one in devices), 2 * MOST_NAMED)
    return [sentence.format(names)] if devices else []
