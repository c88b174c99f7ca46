"""How large a table may be. Each limit is checked before the memory for it is spent."""

from airsill.errors import InputError

MAX_BYTES = 1 << 30
MAX_ROWS = 30_000_000
MAX_COLUMNS = 2000
# A longer cell is free text. Parquet and xlsx can repeat one at no cost, so theirs are cut.
MAX_CELL_CHARACTERS = 200
# A cell takes memory even when it is blank or missing, so no more than these may lack a byte.
SPARE_CELLS = 1 << 22
SHORTEST_ROW_BYTES = 8
MAX_BLANK_BYTES = 1 << 25


def check_size(rows: int, unpacked_bytes: int) -> None:
    advice = "Split it into several files."
    if unpacked_bytes > MAX_BYTES:
        raise InputError(f"it holds more than {MAX_BYTES >> 20} MiB, unpacked. {advice}")
    if rows > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} rows, blank ones included. {advice}")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has {columns} columns. Keep at most {MAX_COLUMNS}.")


def check_blank(blank_bytes: int) -> None:
    if blank_bytes > MAX_BLANK_BYTES:
        raise InputError(
            f"it has over {MAX_BLANK_BYTES >> 20} MiB of blank rows or separators. Remove those."
        )


def check_filled(lines: int, columns: int, text_bytes: int) -> None:
    """Refuse a long text whose lines are too short to be rows."""
    if lines * max(columns, SHORTEST_ROW_BYTES) > text_bytes + SPARE_CELLS:
        raise InputError(
            f"it has {lines:,} lines or more, and most are blank or far shorter than a row of "
            "data. Remove those."
        )
