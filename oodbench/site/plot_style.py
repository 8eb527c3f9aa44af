"""What all charts for a paper share."""

from typing import Any

from matplotlib.font_manager import FontProperties, findfont, get_font

from oodbench.results.text import printable

# Names are not formulas, and journals want TrueType fonts.
STYLE: dict[Any, Any] = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
# Okabe and Ito's colours, each with a dash of its own, so that curves stay apart without colour.
LINES = (("#0072b2", "-"), ("#d55e00", "--"), ("#009e73", ":"), ("#cc79a7", "-."), ("#e69f00", (0, (5, 4))))


def line_style(place: int) -> tuple[str, Any]:
    """A colour and a dash. When the colours come round again, they take other dashes."""
    rounds, colour = divmod(place, len(LINES))
    return LINES[colour][0], LINES[(colour + rounds) % len(LINES)][1]


def legible(text: str) -> str:
    """A character that the font lacks is spelled out, as in `[U+732B]`, where it would be an empty box."""
    font = get_font(findfont(FontProperties()))
    return "".join(each if font.get_char_index(ord(each)) else f"[U+{ord(each):04X}]" for each in printable(text))
