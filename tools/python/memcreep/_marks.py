"""Tells the shim, if it is loaded, where epochs and phases begin."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from typing import TYPE_CHECKING, Any, Iterable, Iterator, TypeVar

if TYPE_CHECKING:
    import ctypes

_Item = TypeVar("_Item")
_current_phase = ""


@functools.lru_cache(maxsize=None)
def _shim() -> ctypes.CDLL | None:
    # The shim sets this, so an unwatched job needs neither ctypes nor Linux.
    if "MEMCREEP_LEDGERS" not in os.environ:
        return None
    import ctypes

    process = ctypes.CDLL(None)
    if not hasattr(process, "memcreep_shim_mark_epoch"):
        return None
    process.memcreep_shim_mark_epoch.argtypes = [ctypes.c_longlong]
    process.memcreep_shim_mark_phase.argtypes = [ctypes.c_char_p]
    return process


def is_watched() -> bool:
    """Whether memcreep is watching this process."""
    return _shim() is not None


def mark_epoch(number: int) -> None:
    """Call at the start of epoch `number`."""
    # Checked in an unwatched job too, so that being watched never makes a job fail.
    number = operator.index(number)
    shim = _shim()
    if shim:
        shim.memcreep_shim_mark_epoch(number)


def epochs(items: Iterable[_Item]) -> Iterator[_Item]:
    """Yields each item at the start of an epoch. An integer is its epoch's number; other items count from 0."""
    item: Any
    for position, item in enumerate(items):
        try:
            number = operator.index(item)
        except TypeError:
            number = position
        mark_epoch(number)
        yield item


def mark_phase(name: str) -> None:
    """Begins a phase, which lasts until the next one. The empty name only ends the current one."""
    global _current_phase
    encoded = name.encode(errors="replace")
    _current_phase = name
    shim = _shim()
    if shim:
        shim.memcreep_shim_mark_phase(encoded)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Names a block or a function, such as "validation", so that a peak is placed in it. Phases nest."""
    outer = _current_phase
    mark_phase(name)
    try:
        yield
    finally:
        mark_phase(outer)
