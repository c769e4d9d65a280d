"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With control characters written out, so that a label cannot move a terminal's cursor or retitle its window."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
