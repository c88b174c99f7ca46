"""Option types that the simulators' commands share."""

import math

import click


def parse_speed(text: str) -> float:
    """Times faster than real time. "max" is infinite."""
    try:
        value = math.inf if text == "max" else float(text)
    except ValueError:
        value = math.nan
    if not value >= 0.001:
        raise click.BadParameter(f'"{text}" is not a speed. Give a number from 0.001 up, or max.')
    return value
