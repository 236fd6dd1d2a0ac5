"""Redact a log that is already written: text, JSON Lines, or both in one stream."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Final

import orjson

from d2s_logging._model.events import Event
from d2s_logging._model.fields import Fields, Key
from d2s_logging._model.records import summary
from d2s_logging._redaction.fields import redact_fields
from d2s_logging._redaction.masking import redact_text, remember
from d2s_logging._redaction.matches import BLANK
from d2s_logging._redaction.policy import Mode, Policy

# The start of an entry in a text log: Paddle's layout, glog's, an ISO time, or logging's default.
_HEADER: Final = re.compile(
    r"\ufeff?(?:(?:\w{3} \w{3} [ \d]\d|[IWEF]\d{4}|\[?\d{4}-\d\d-\d\d)[ T]\d\d:\d\d:\d\d[\d.,]*\]?"
    r"(?: Dynamic-to-Static [A-Z]+:(?: \(Level -?\d+\))?)?|(?:DEBUG|INFO|WARNING|ERROR):) ?"
)
_ROOMY: Final = 1 << 18  # characters; past this, an entry ends at any unindented line
_FULL: Final = 1 << 23  # and past this, at any line
_MOST_UNJOINED: Final = 1000
_IDENTITY: Final = (Key.RUN, Key.PROCESS, Key.RANK, Key.PID, Key.SEQUENCE)
_MESSAGE: Final = Event.MESSAGE  # an enum's lookup is slow
_DECODER: Final = json.JSONDecoder()


def redact_log(
    entries: Iterable[bytes | Fields],
    policy: Policy,
    mode_of: Callable[[Fields], Mode] | None = None,
    learning: bool = False,
) -> Iterator[bytes]:
    """Yields each entry once it is whole, since a secret or a string can span lines.

    `entries` are lines, and records that were taken out of an envelope. `mode_of` may give a record
    a stricter mode. With `learning`, only the policy's memory matters, and little is yielded.
    """

    def redacted(fields: Fields) -> Fields:
        own = policy.at(max(policy.mode, mode_of(fields))) if mode_of else policy
        return _redact(fields, own) if own.mode else fields

    text, chunks = _Entry(policy), _Chunks(policy, redacted)
    for entry in entries:
        fields = _plain_record(entry) if type(entry) is bytes else entry
        if isinstance(fields, dict) and Key.CHUNK_INDEX not in fields:
            if text.lines:
                yield _encoded(text.take())
            if learning and fields.get(Key.EVENT) != _MESSAGE:
                fields.pop(Key.MESSAGE, None)  # it holds nothing that the other fields don't
            fields = redacted(fields)
            if not learning:
                yield _dump(fields) + b"\n"
            continue
        parsed = ("", entry, "\n") if isinstance(entry, dict) else _parse(line := _decoded(entry))
        if parsed is None or (text.is_open and Key.SCHEMA not in parsed[1]):
            if text.ends_before(line):
                yield _encoded(text.take())
            text.add(line)
            continue
        yield _encoded(text.take())
        before, fields, after = parsed
        records = chunks.add(fields) if Key.CHUNK_INDEX in fields else [redacted(fields)]
        around = _redact_entry(before, policy), _redact_entry(after, policy)
        if isinstance(entry, bytes) and records == [fields] and around == (before, after):
            yield entry
        else:
            start, end = _encoded(around[0]), _encoded(around[1] or "\n")
            yield from (start + _dump(record) + end for record in records)
    yield _encoded(text.take())
    yield from (_dump(record) + b"\n" for record in chunks.give_up(0))


def _plain_record(line: bytes) -> Fields | None:
    """A line as our own sink writes it."""
    if line[:14] == b'{"timestamp":"' and line[-2:] == b"}\n":
        try:
            fields: Fields = orjson.loads(line)
        except ValueError:
            return None
        return fields if Key.SCHEMA in fields else None
    return None


def _decoded(line: bytes) -> str:
    return line.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Entry:
    """The lines of text that belong together."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.lines: list[str] = []
        self._size = self._quotes = self._keys = 0

    @property
    def is_open(self) -> bool:
        """Whether a string or a private key has begun and not ended."""
        return self._quotes % 2 == 1 or self._keys > 0

    def ends_before(self, line: str) -> bool:
        if self.is_open or self._size > _FULL:
            return self._size > _FULL
        return bool(_HEADER.match(line)) or (self._size > _ROOMY and line[0].isalnum())

    def add(self, line: str) -> None:
        self.lines.append(line)
        self._size += len(line)
        self._quotes += line.count('"""') + line.count("'''")
        self._keys += line.count("-----BEGIN") - line.count("-----END")

    def take(self) -> str:
        text = "".join(self.lines)
        self.lines.clear()
        self._size = self._quotes = self._keys = 0
        return _redact_entry(text, self._policy)


def _redact_entry(text: str, policy: Policy) -> str:
    header = _HEADER.match(text)
    start = header.end() if header else int(text.startswith("\ufeff"))
    body = text[start:].rstrip()
    return text[:start] + redact_text(body, policy) + text[start + len(body) :]


def _parse(line: str) -> tuple[str, Fields, str] | None:
    """A JSON object, and what stands round it. Only one of ours may follow a launcher's prefix."""
    start = line.find('{"')
    if start < 0 or (line[:start].strip("\ufeff") and f'"{Key.SCHEMA}"' not in line):
        return None
    try:
        fields, end = _DECODER.raw_decode(line, start)
    except (ValueError, RecursionError):
        return None
    alone = not (line[:start].strip("\ufeff") or line[end:].strip())
    return (line[:start], fields, line[end:]) if alone or Key.SCHEMA in fields else None


def _dump(fields: Fields) -> bytes:
    try:
        return orjson.dumps(fields)
    except TypeError:  # a huge number, or a surrogate, whose escape is JSON's form for it
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")


def _redact(fields: Fields, policy: Policy) -> Fields:
    if Key.SCHEMA not in fields:  # another program's: no key of it is known to be harmless
        if policy.mode > Mode.SECRETS:
            return {Key.WITHHELD: "mode"}
        redacted: Fields = redact_fields({"": fields}, policy).get("", {Key.WITHHELD: "error"})
        return redacted
    if fields.get(Key.EVENT) == _MESSAGE or Key.MESSAGE not in fields:
        return redact_fields(fields, policy)
    rest = fields.copy()  # the message is made from the other fields, so it is made again
    del rest[Key.MESSAGE]
    redacted = redact_fields(rest, policy)
    try:
        message = summary(redacted)
    except (KeyError, TypeError, ValueError):  # a damaged record
        message = BLANK
    whole = fields | redacted
    whole[Key.MESSAGE] = message
    if len(whole) > len(redacted) + 1:
        return {key: whole[key] for key in whole if key in redacted or key == Key.MESSAGE}
    return whole


class _Chunks:
    """Holds a record's chunks until all have come, since a secret can straddle two."""

    def __init__(self, policy: Policy, redacted: Callable[[Fields], Fields]) -> None:
        self._policy, self._redacted = policy, redacted
        self._held: dict[str, dict[int, Fields]] = {}

    def add(self, chunk: Fields) -> list[Fields]:
        name = repr([*map(chunk.get, _IDENTITY)])
        index, count = chunk[Key.CHUNK_INDEX], chunk.get(Key.CHUNK_COUNT)
        key = Key.CODE if Key.CODE in chunk else Key.MESSAGE
        held = self._held.setdefault(name, {})
        remember(str(chunk.get(key, "")), self._policy)  # now, since the rest may never come
        held[index if isinstance(index, int) else -1] = chunk
        if len(held) != count or held.keys() != set(range(len(held))):
            return self.give_up(_MOST_UNJOINED)
        del self._held[name]
        whole = "".join(str(held[index].get(key, "")) for index in sorted(held))
        fields = self._redacted(held[0] | {key: whole})
        text = fields.get(key, BLANK)
        if text == BLANK:
            return [_unchunked(fields)]
        size = -(-len(text) // len(held))
        return [
            fields | {key: text[index * size : (index + 1) * size], Key.CHUNK_INDEX: index}
            for index in sorted(held)
        ]

    def give_up(self, keep: int) -> list[Fields]:
        """The oldest records that lack a chunk. Text with a hole in it can't be redacted safely."""
        records = []
        while len(self._held) > keep:
            fields = _unchunked(next(iter(self._held.pop(next(iter(self._held))).values())))
            fields.pop(Key.CODE, None)
            fields |= {Key.MESSAGE: BLANK, Key.WITHHELD: "missing_chunks"}
            records.append(self._redacted(fields))
        return records


def _unchunked(fields: Fields) -> Fields:
    return {k: v for k, v in fields.items() if k not in (Key.CHUNK_INDEX, Key.CHUNK_COUNT)}
