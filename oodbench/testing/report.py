"""What the checks of a plugin found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from oodbench.errors import FAILURES, Skip, explain

Status = Literal["passed", "failed", "not checked"]
Check = Callable[[], None]


class Violation(Exception):
    """The message says what the plugin did, and what to do about it."""


@dataclass(frozen=True)
class Outcome:
    check: str
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class Report:
    plugin: str
    fixture: str  # what it was checked on
    outcomes: list[Outcome]

    @classmethod
    def of(cls, plugin: str, fixture: str, checks: Mapping[str, Check]) -> Report:
        """Run the checks. The others need the first to pass."""
        outcomes: list[Outcome] = []
        for name, check in checks.items():
            if outcomes and (first := outcomes[0]).status != "passed":
                reason = f"'{first.check}' must pass first" if first.status == "failed" else ""
                outcomes.append(Outcome(name, "not checked", reason))
            else:
                outcomes.append(_outcome(name, check))
        return cls(plugin, fixture, outcomes)

    def named(self, status: Status) -> list[str]:
        return [outcome.check for outcome in self.outcomes if outcome.status == status]

    def __str__(self) -> str:
        lines = (f"  {each.status:<13}{each.check}{': ' if each.detail else ''}{each.detail}" for each in self.outcomes)
        return "\n".join([f"{self.plugin}, on {self.fixture}", *lines])


def _outcome(name: str, check: Check) -> Outcome:
    try:
        check()
    except Skip as reason:
        return Outcome(name, "not checked", str(reason))
    except FAILURES as error:
        return Outcome(name, "failed", str(error) if isinstance(error, Violation) else explain(error))
    return Outcome(name, "passed")
