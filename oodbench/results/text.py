"""Names and messages come from users. These keep them plain text wherever they are shown."""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from typing import Any

from oodbench.cache.files import fingerprint
from oodbench.progress import plain
from oodbench.results.glyphs import ACCENTS, GLYPHS


def printable(text: str) -> str:
    """On one line, with every character that a terminal would act on spelled out, as in `\\x1b`."""
    return plain(text).replace("\n", "\\n")


def for_csv(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_markdown(text: str) -> str:
    marked = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", printable(text))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def for_latex(text: str) -> str:
    """As ASCII that pdflatex compiles. A character that it has no font for is spelled out, as in `[U+732B]`."""
    return "".join(map(_latex_character, unicodedata.normalize("NFC", printable(text))))


def _latex_character(character: str) -> str:
    if character in GLYPHS or character.isascii():
        return GLYPHS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{base}}}"
    if (usual := unicodedata.normalize("NFKC", character)) != character:  # such as ², ﬁ and wide letters
        shift = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}
        return f"{shift.get(unicodedata.decomposition(character).split()[0], '')}{{{for_latex(usual)}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def slug(text: str) -> str:
    """A short, harmless piece of a file name. Different texts can give the same one."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "x"


def digest(*texts: str) -> str:
    """A few characters that tell apart texts with one slug."""
    return fingerprint(*texts)[:10]


def command(spec: str, options: Mapping[str, Any]) -> str:
    """`oodbench run`, quoted, with those of these options that differ from their defaults."""
    words = ["oodbench", "run", f"./{spec}" if spec.startswith("-") else spec]
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given] * (given not in (None, False, "", "fp32")):
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return shlex.join(words)
