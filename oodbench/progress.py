"""Progress on standard error: bars with the time left at a terminal, and a line per step elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)
_lines: ContextVar[bool] = ContextVar("lines", default=False)


def plain(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


@contextmanager
def shown() -> Iterator[None]:
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        lines = _lines.set(True)
        try:
            yield
        finally:
            _lines.reset(lines)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.completed:,}/{task.total:,} {task.fields[unit]}"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, speed_estimate_period=120) as display:
        token = _bars.set(display)
        try:
            yield
        finally:
            _bars.reset(token)


@contextmanager
def bar(description: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    display = _bars.get()
    if display is None:
        if _lines.get():
            say(f"{description}: {total:,} {unit}")
        yield lambda _: None
        return
    task = display.add_task(plain(description), total=total, unit=unit)
    try:
        yield lambda done: display.advance(task, done)
    finally:
        display.remove_task(task)


def each(items: Sequence[T], description: str) -> Iterator[T]:
    with bar(description, len(items), "entries") as advance:
        for item in items:
            yield item
            advance(1)
