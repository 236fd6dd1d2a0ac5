"""The records of JSON Lines files, as a stream."""

import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Final, cast

import orjson

from d2s_logging._analysis.phrases import counted
from d2s_logging._model.events import SCHEMA
from d2s_logging._model.fields import Fields, Key

_BLOCK: Final = 1 << 17
_LONGEST_LINE_MIB: Final = 64
_MOST_UNJOINED: Final = 1000
_MOST_FALSE_STARTS: Final = 8
_MARK: Final = f'"{Key.SCHEMA}"'.encode()
_DECODER: Final = json.JSONDecoder(parse_constant=lambda _: None)


class LogError(Exception):
    """A log can't be read. The message names the file and the cause."""


class Reader:
    """Iterates once over the records of plain or gzipped files, where `-` is standard input.

    Chunks are joined, and a record that several files hold comes once. Values are as the file has
    them, so they may be of any JSON type. `progress` is told of each step in bytes on disk.
    """

    def __init__(self, paths: Sequence[str], progress: Callable[[int], object] | None = None):
        self.skipped = 0
        self._paths = list(dict.fromkeys(paths))
        self._progress = progress
        self._chunks: dict[str, dict[int, Fields]] = {}
        self._incomplete = 0
        self._cut_short: list[str] = []
        self._seen: dict[tuple[str, ...], int] = {}
        self._copies = 0

    def __iter__(self) -> Iterator[Fields]:
        for path in self._paths:
            records = self._records(path)
            yield from self._unseen(records) if len(self._paths) > 1 else records
        while self._chunks:
            yield self._join(next(iter(self._chunks)))

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of thing that was passed over so far."""
        tallies = [
            (self.skipped, "line", "Skipped {} that held no whole d2s record."),
            (self._incomplete, "record", "Chunks of text are missing from {}."),
            (self._copies, "record", "Left out {} that an earlier file also holds."),
        ]
        return [text.format(counted(number, noun)) for number, noun, text in tallies if number] + [
            f"{name} ends in the middle of its gzip data." for name in self._cut_short
        ]

    def _records(self, path: str) -> Iterator[Fields]:
        name = "standard input" if path == "-" else path
        loads, schema, chunk = orjson.loads, Key.SCHEMA, Key.CHUNK_INDEX
        found, skipped_before = False, self.skipped
        for lines in self._blocks(path, name):
            for line in lines:
                try:
                    fields = loads(line)
                    plain = fields[schema] == SCHEMA and chunk not in fields
                except (ValueError, TypeError, KeyError):
                    unusual = self._salvage(line)
                else:
                    if plain:
                        found = True
                        yield fields
                        continue
                    unusual = [fields]
                for fields in unusual:
                    if self._is_readable(fields, name):
                        found = True
                        yield from self._whole(fields)
        if found:
            return
        if lines_read := self.skipped - skipped_before:
            raise LogError(
                f"{name} has no d2s records in its {counted(lines_read, 'line')}. A log is JSON "
                "Lines in UTF-8, such as `d2s run --sink jsonl:PATH` writes."
            )
        raise LogError(
            f"{name} is empty: it has no d2s records. The program converted nothing, or its "
            "verbosity was below 1 (`d2s run -v 1`, TRANSLATOR_VERBOSITY=1)."
        )

    def _blocks(self, path: str, name: str) -> Iterator[list[bytes]]:
        """The file's lines, many at a time."""
        rest, position = b"", 0
        try:
            with contextlib.ExitStack() as stack:
                file = (
                    sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
                )
                stream = _unzipped(cast("io.BufferedIOBase", file))
                while block := stream.read1(max(_BLOCK, len(rest))):
                    *lines, rest = (rest + block).split(b"\n")
                    if len(rest) > _LONGEST_LINE_MIB << 20:
                        raise LogError(f"{name} has a line of more than {_LONGEST_LINE_MIB} MiB.")
                    yield lines
                    if self._progress and file.seekable():
                        self._progress(file.tell() - position)
                        position = file.tell()
        except EOFError:
            self._cut_short.append(name)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise LogError(f"{name} holds damaged gzip data: {error}.") from error
        except OSError as error:
            raise LogError(f"Can't read {name}: {error.strerror}.") from error
        yield [rest]

    def _salvage(self, line: bytes) -> list[Fields]:
        """The records within a line: after a BOM, a launcher's prefix or a torn record."""
        text = line.decode("utf-8-sig", "replace").strip()
        records, false_starts = [], 0
        start = text.find('{"') if _MARK in line else -1
        while start >= 0 and false_starts < _MOST_FALSE_STARTS:
            try:
                value, end = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError):
                false_starts, end = false_starts + 1, start + 1
            else:
                records += [value] if Key.SCHEMA in value else []
            start = text.find('{"', end)
        self.skipped += bool(text and (false_starts or not records))
        return records

    def _is_readable(self, fields: Fields, name: str) -> bool:
        schema = fields[Key.SCHEMA]
        if isinstance(schema, int | float) and schema > SCHEMA:
            raise LogError(
                f"{name} has records of schema {schema}, and this version reads schema {SCHEMA}. "
                "Upgrade d2s-logging."
            )
        chunk = fields.get(Key.CHUNK_INDEX, 0), fields.get(Key.CHUNK_COUNT, 1)
        readable = schema == SCHEMA and all(isinstance(number, int) for number in chunk)
        self.skipped += not readable
        return readable

    def _whole(self, fields: Fields) -> Iterator[Fields]:
        """The record itself, or the one that this chunk completes."""
        if Key.CHUNK_INDEX not in fields:
            yield fields
            return
        key = repr([fields.get(key) for key in (Key.RUN, Key.RANK, Key.PID, Key.SEQUENCE)])
        chunks = self._chunks.setdefault(key, {})
        chunks[fields[Key.CHUNK_INDEX]] = fields
        if len(chunks) == fields.get(Key.CHUNK_COUNT):
            yield self._join(key)
        elif len(self._chunks) > _MOST_UNJOINED:
            yield self._join(next(iter(self._chunks)))

    def _join(self, key: str) -> Fields:
        chunks = [chunk for _, chunk in sorted(self._chunks.pop(key).items())]
        fields = chunks[0]
        split = Key.CODE if Key.CODE in fields else Key.MESSAGE
        fields[split] = "".join(str(chunk.get(split, "")) for chunk in chunks)
        del fields[Key.CHUNK_INDEX]
        if len(chunks) != fields.pop(Key.CHUNK_COUNT, None):
            # Code with a hole in it would give false line numbers and diffs.
            self._incomplete += 1
            fields.pop(Key.CODE, None)
            fields[Key.WITHHELD] = "missing_chunks"
        return fields

    def _unseen(self, records: Iterator[Fields]) -> Iterator[Fields]:
        """The records that no earlier file had. Sequence numbers are kept as bits, 256 an entry."""
        seen: dict[Any, int] = self._seen
        earlier = seen.copy()
        for fields in records:
            get = fields.get
            try:
                sequence = fields[Key.SEQUENCE]
                key = fields[Key.RUN], get(Key.RANK), get(Key.PID), sequence >> 8
                bit = 1 << (sequence & 255)
                if earlier.get(key, 0) & bit:
                    self._copies += 1
                    continue
                seen[key] = seen.get(key, 0) | bit
            except (KeyError, TypeError):
                pass  # a record with no identity can't be a known copy
            yield fields


def _unzipped(file: io.BufferedIOBase) -> io.BufferedIOBase:
    buffered = file if isinstance(file, io.BufferedReader) else io.BufferedReader(cast("Any", file))
    return gzip.GzipFile(fileobj=buffered) if buffered.peek(2)[:2] == b"\x1f\x8b" else buffered
