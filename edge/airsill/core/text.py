"""Text from sensors and files, on its way to a terminal."""


def printable(text: str) -> str:
    """Without the control characters that could steer the terminal, or start a line."""
    return "".join(c if c.isprintable() else "?" for c in text)
