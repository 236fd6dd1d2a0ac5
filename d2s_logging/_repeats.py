"""Keeps an engine that does the same thing again and again from flooding the log."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Final

from d2s_logging._emit import emit
from d2s_logging._events import Event, Fields, Key

# How many records of one event, place and cause are logged in full.
_FIRST_ONLY: Final = {
    *(Event.SOURCE, Event.CONVERTED, Event.SKIPPED, Event.CACHE_HIT),
    *(Event.BREAK, Event.FALLBACK),
}
_LIMIT: Final = 10
# Further ones of these are counted. The rest only restate a function's code and its callees.
_COUNTED: Final = {
    *(Event.BREAK, Event.FALLBACK, Event.RECOMPILED),
    *(Event.FAILED, Event.FINISHED, Event.GRAPH),
}
# A job that never settles may never exit either, so these are summed up on the way too.
_UNSETTLED: Final = {Event.RECOMPILED, Event.FAILED}
_MILESTONES: Final = {10**power for power in range(2, 12)}

_IDENTITY: Final = (
    *(Key.ENGINE, Key.FUNCTION, Key.FILE, Key.LINE, Key.CALLEE, Key.REASON),
    *(Key.PASS_LEVEL, Key.CHANGE_SUBJECT, Key.EXCEPTION_TYPE),
)
_SUMMED_UP: Final = (*_IDENTITY, Key.HINT, Key.CHANGE_ASPECT)
_CAPACITY: Final = 20_000


@dataclass(slots=True)
class _Tally:
    event: Event
    fields: Fields
    seen: int = 0
    unlogged: int = 0
    duration: float = 0.0


_tallies: Final[dict[Hashable, _Tally]] = {}
_once: Final[set[Hashable]] = set()


def admits(event: Event, fields: Fields) -> bool:
    """Whether to log this occurrence. If not, a later summary counts it."""
    text = hash(fields.get(Key.CODE)) if event == Event.SOURCE else None
    key = (event, text, *map(fields.get, _IDENTITY))
    if (tally := _tallies.get(key)) is None:
        if len(_tallies) >= _CAPACITY:
            flush()
        kept: Fields = {name: fields[name] for name in _SUMMED_UP if name in fields}
        tally = _tallies.setdefault(key, _Tally(event, kept))
    tally.seen += 1
    if tally.seen <= (1 if event in _FIRST_ONLY else _LIMIT):
        return True
    if event in _COUNTED:
        tally.unlogged += 1
        tally.duration += fields.get(Key.DURATION, 0.0)
        if event in _UNSETTLED and tally.seen in _MILESTONES:
            _sum_up(tally)
    return False


def is_first(key: Hashable) -> bool:
    """For what an adapter reports only once, without counting."""
    if key in _once:
        return False
    if len(_once) >= _CAPACITY:
        _once.clear()
    _once.add(key)
    return True


def flush() -> None:
    """Log the counts that are pending, and start afresh."""
    tallies = list(_tallies.values())
    _tallies.clear()
    _once.clear()
    for tally in tallies:
        _sum_up(tally)


def forget() -> None:
    """For a forked child: the pending counts are its parent's to log."""
    _tallies.clear()


def _sum_up(tally: _Tally) -> None:
    count, duration, tally.unlogged, tally.duration = tally.unlogged, tally.duration, 0, 0.0
    if count:
        spent = {Key.DURATION: round(duration, 3)} if duration else {}
        emit(tally.event, {**tally.fields, **spent, Key.REPEATS: count})
