"""`oodbench plugin new`: a package made from the files in template/."""

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from oodbench.cache.files import aside
from oodbench.errors import UserError
from oodbench.spec.registry import Registry

FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hooks.py": "src/$module/__init__.py",
    "detector.py": "src/$module/detector.py",
    "test_detector.py": "tests/test_$module.py",
}


def write_package(name: str, parent: Path) -> Path:
    """The package, and the postprocessor that it offers, are both called `name`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or name == "all":
        raise UserError(f"'{name}' will not do as a name. Use letters, digits and hyphens, as in my-detector.")
    folder, module = parent / name, name.replace("-", "_").lower()
    if folder.exists():
        raise UserError(f"{folder} exists already. Choose another name, or another place with --out.")
    if name in Registry().names("postprocessors"):
        raise UserError(f"A postprocessor is called '{name}' already. Choose another name.")
    if keyword.iskeyword(module) or importlib.util.find_spec(module):
        raise UserError(f"Python knows '{module}' already, so the package could not be imported. Choose another name.")
    words = {"name": name, "module": module}
    with aside(folder) as draft:
        for source, target in FILES.items():
            text = (Path(__file__).parent / "template" / f"{source}.txt").read_text(encoding="utf-8")
            file = draft / Template(target).substitute(words)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(Template(text).substitute(words), encoding="utf-8")
    return folder
