"""A `[[sensors]]` table in words, with its preset and defaults filled in."""

from collections.abc import Iterable, Iterator

from airsill.core.durations import format_duration
from airsill.formats.columns import Column
from airsill.formats.layout import Layout


def describe(layout: Layout) -> Iterator[str]:
    """A line for the source, and one for each field."""
    source, spec = layout.source, layout.spec
    device = "the file's own" if source.this_device else source.device or source.device_from
    facts = (
        f"preset {source.preset}" if source.preset else f"format {layout.format}",
        device and f"device: {device}",
        *(f"{old} is {new}" for old, new in source.devices.items()),
        layout.other_fields and layout.format != "value" and "any number, under its own name",
        spec.max_hold_s and f"holds {format_duration(spec.max_hold_s)} at most",
        spec.warm_up_s and f"warms up for {format_duration(spec.warm_up_s)}",
        spec.humidity_correction and f"humidity correction {spec.humidity_correction}",
        spec.on_change and "sent on change",
        spec.shared and "applies to every device",
    )
    yield f"{source.topic}: {_joined(facts)}"
    yield from (f"  {c.name}: {_field(c)}" for c in layout.columns.values() if c.paths)


def _field(column: Column) -> str:
    field, paths = column.field, ["/".join(path) for path in column.paths]
    facts = (
        f"from {' or '.join(paths[:3])}" + (f" or {len(paths) - 3} more" if paths[3:] else ""),
        f"unit from {field.unit_from}"
        if field.unit_from
        else column.unit.name and f"in {column.unit.name}",
        field.scale and f"times {field.scale:g}",
        column.levels and f"levels {', '.join(column.levels)}",
        field.error_codes and f"error codes {', '.join(f'{c:g}' for c in field.error_codes)}",
        field.range and "range {:g} to {:g}".format(*field.range),
        field.gain and f"gain {field.gain:g}",
        field.offset and f"offset {field.offset:g}",
        *field.provenance(),
    )
    return _joined(facts)


def _joined(facts: Iterable[object]) -> str:
    return "; ".join(str(fact) for fact in facts if fact)
