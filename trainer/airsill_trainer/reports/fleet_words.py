"""A fleet's review in words, for its page and for the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

from airsill_trainer.fleet.changes import Effect
from airsill_trainer.fleet.hotspots import hot_spots
from airsill_trainer.fleet.review import Note, Review
from airsill_trainer.fleet.screening import FleetFinding
from airsill_trainer.reports.fleet_places import answer
from airsill_trainer.reports.words import counted, label, listed

TITLES = {
    "exhaust-leak": "Exhaust leak",
    "filter": "Failing filter",
    "ventilation": "Weak ventilation",
}
CHECKS = {"exhaust-leak": "exhaust", "filter": "filter", "ventilation": "ventilation"}
TONES = {"repair": "bad", "partly checked": "warn", "no data": "warn", "no finding": "good"}
MOST_NAMED = 8


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def title(finding: FleetFinding) -> str:
    if finding.kind == "sensor-drift":
        return f"Drifting {label(finding.quantity).replace('Outdoor', 'outdoor')} sensor"
    return TITLES[finding.kind]


def headline(review: Review) -> tuple[str, str]:
    """Its tone and its text. Only a fleet that passed every check is green."""
    standings = review.vehicles["standing"].tolist()
    if not standings:
        return "warn", "No vehicle was checked, as the readings name none"
    fleet = counted(len(standings), "vehicle")
    if repairs := standings.count("repair"):
        return "bad", f"{repairs} of {fleet} need{'s' * (repairs == 1)} the workshop"
    if unsure := len(standings) - standings.count("no finding"):
        return "warn", f"No fault found, but {unsure} of {fleet} could not be fully checked"
    return "good", f"No fault found in {fleet}"


def gaps(review: Review) -> list[tuple[str, str, list[str]]]:
    """Each reason, with the checks that it prevented, and its vehicles."""
    checks = defaultdict(list)
    for one in review.unchecked:
        checks[one.device, one.reason].append(CHECKS[one.kind])
    devices = defaultdict(list)
    for (device, reason), own in checks.items():
        devices[reason, listed(own).capitalize()].append(device)
    return [(reason, what, own) for (reason, what), own in devices.items()]


def grouped(notes: Iterable[Note]) -> dict[str, list[str]]:
    """Each note once, with its vehicles."""
    devices = defaultdict(list)
    for one in notes:
        devices[one.note].append(one.device)
    return devices


def measure(effect: Effect) -> str:
    return label(effect.quantity) + " above outdoors" * (effect.quantity == "co2")


def interval(effect: Effect) -> str:
    if effect.percent is None:
        return "Too few vehicles have three days of it on each side of the date."
    figures = effect.percent, effect.low or 0, effect.high or 0
    percent, low, high = (f"{one:+.{int(abs(one) < 1)}f}" for one in figures)
    text = f"{percent} % ({low} to {high} %)"
    return text.replace("-", "−")


def lines(review: Review) -> Iterator[str]:
    yield f"{headline(review)[1]} ({day(review.days[0])} to {day(review.days[-1])})."
    for one in review.findings:
        yield from ("", f"{one.device}: {title(one)}, since {day(one.since)}")
        yield from (f"  {one.evidence}", f"  {one.advice}")
    if review.unchecked:
        yield from ("", "Not checked:")
    for reason, checks, devices in gaps(review):
        yield f"  {checks} of {listed(devices, MOST_NAMED)}. {reason}"
    if review.spots:
        yield from ("", answer(review))
    for spot in hot_spots(review.spots)[:MOST_NAMED]:
        yield f"  {spot.place}: {label(spot.quantity)} at {spot.excess:.2f} times the background"
    if review.effects:
        yield from ("", "Before and after, with 95 % intervals:")
    for effect in review.effects:
        yield f"  {effect.what}: {measure(effect)} {interval(effect)}"
