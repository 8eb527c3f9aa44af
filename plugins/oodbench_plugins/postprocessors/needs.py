"""Needs that depend on a parameter."""

from oodbench import Postprocessor


def waive(method: Postprocessor, need: str) -> None:
    """Drop one of the needs that the class declares, for this instance alone."""
    vars(method)["needs"] = tuple(name for name in method.needs if name != need)
