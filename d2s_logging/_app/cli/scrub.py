"""`d2s scrub`: redact a log that is already written."""

import collections
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Final

import click

from d2s_logging._redaction import Mode, Policy, parse_mode, parse_patterns
from d2s_logging._redaction.logs import redact_log

_PATTERNS: Final = "D2S_REDACT_PATTERNS"


class _Unreadable(click.ClickException):
    exit_code = 2


@click.command()
@click.argument("file", default="-")
@click.option(
    "--redact",
    "mode",
    metavar="MODE",
    default="secrets",
    show_default=True,
    help="What to remove: secrets, literals or source.",
)
def scrub(file: str, mode: str) -> None:
    """Print a redacted copy of a log.

    FILE is text, such as Paddle's own log, or JSON Lines, which stay valid. With no FILE, or with
    -, read standard input. The expressions in D2S_REDACT_PATTERNS are masked too.
    """
    try:
        patterns = parse_patterns(os.environ.get(_PATTERNS, ""), _PATTERNS)
        policy = Policy(parse_mode(mode, "--redact"), patterns)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    for text in filter(None, _scrubbed(file, policy)):
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()


def _scrubbed(path: str, policy: Policy) -> Iterator[str]:
    name = "standard input" if path == "-" else click.format_filename(path)
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            if policy.mode == Mode.SECRETS and file.seekable():
                # A first reading learns the secrets that appear before the line that names them.
                start = file.tell()
                collections.deque(redact_log(_lines(file, name), policy), 0)
                file.seek(start)
            lines = _lines(file, name)
            yield from redact_log(lines, policy) if policy.mode else lines
    except OSError as error:
        raise _Unreadable(f"Can't read {name}: {error.strerror}.") from error


def _lines(file: BinaryIO, name: str) -> Iterator[str]:
    for number, line in enumerate(file):
        if number == 0 and b"\0" in line:  # no secret would be recognised in it
            raise _Unreadable(f"{name} is not UTF-8 text. Decompress or convert it first.")
        yield line.decode(errors="surrogateescape")
