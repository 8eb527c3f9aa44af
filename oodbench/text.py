"""Names and messages come from users. These keep them plain text wherever they are shown."""

from __future__ import annotations

import hashlib
import json
import re

# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # at the start of a row, they would be arguments of the \\ before it
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "σ": r"$\sigma$",
    "≈": r"$\approx$",
    "–": "--",
}


def printable(text: str) -> str:
    """With every character that a terminal would act on spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def for_csv(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_markdown(text: str) -> str:
    marked = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", printable(text))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def for_latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def slug(text: str) -> str:
    """A short, harmless piece of a file name. Different texts can give the same one."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "x"


def digest(*texts: str) -> str:
    """A few characters that tell apart texts with one slug."""
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:10]
