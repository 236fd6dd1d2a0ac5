"""Redact a log that is already written: text, JSON Lines, or both in one stream."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Final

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
_DECODER: Final = json.JSONDecoder()


def redact_log(lines: Iterable[str], policy: Policy) -> Iterator[str]:
    """Yields each entry once it is whole, since a secret or a string can span lines."""
    entry, chunks = _Entry(policy), _Chunks(policy)
    for line in lines:
        parsed = _parse(line)
        if parsed is None or (entry.is_open and Key.SCHEMA not in parsed[1]):
            if entry.ends_before(line):
                yield entry.take()
            entry.add(line)
            continue
        yield entry.take()
        before, fields, after = parsed
        records = chunks.add(fields) if Key.CHUNK_INDEX in fields else [_redact(fields, policy)]
        before, after = _redact_entry(before, policy), _redact_entry(after, policy)
        if records == [fields] and (before, after) == (parsed[0], parsed[2]):
            yield line
        else:
            yield from (before + _dump(record) + (after or "\n") for record in records)
    yield entry.take()
    yield from (_dump(record) + "\n" for record in chunks.give_up(0))


class _Entry:
    """The lines of text that belong together."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._lines: list[str] = []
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
        self._lines.append(line)
        self._size += len(line)
        self._quotes += line.count('"""') + line.count("'''")
        self._keys += line.count("-----BEGIN") - line.count("-----END")

    def take(self) -> str:
        text = "".join(self._lines)
        self._lines.clear()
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


def _dump(fields: Fields) -> str:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # which is JSON's form for a surrogate


def _redact(fields: Fields, policy: Policy) -> Fields:
    if Key.SCHEMA not in fields:  # another program's: no key of it is known to be harmless
        if policy.mode > Mode.SECRETS:
            return {Key.WITHHELD: "mode"}
        redacted: Fields = redact_fields({"": fields}, policy).get("", {Key.WITHHELD: "error"})
        return redacted
    if fields.get(Key.EVENT) == Event.MESSAGE:
        return redact_fields(fields, policy)
    redacted = redact_fields({k: v for k, v in fields.items() if k != Key.MESSAGE}, policy)
    try:
        redacted[Key.MESSAGE] = summary(redacted)
    except (KeyError, TypeError, ValueError):  # a damaged record
        redacted[Key.MESSAGE] = BLANK
    return {key: redacted[key] for key in (*fields, *redacted) if key in redacted}


class _Chunks:
    """Holds a record's chunks until all have come, since a secret can straddle two."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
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
        fields = _redact(held[0] | {key: whole}, self._policy)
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
            records.append(_redact(fields, self._policy))
        return records


def _unchunked(fields: Fields) -> Fields:
    return {k: v for k, v in fields.items() if k not in (Key.CHUNK_INDEX, Key.CHUNK_COUNT)}
