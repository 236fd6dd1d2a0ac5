"""Where the strings and comments are, in text that may or may not be Python."""

import bisect
import functools
import keyword
from typing import Final, NamedTuple

from d2s_logging._redaction.regexes import re

BODIES: Final = {
    quote * count: (
        rf"(?:[^{quote}\\]++|\\[\s\S]|{quote}(?!{quote}{quote}))*+"
        if count == 3
        else rf"(?:[^{quote}\\\r\n]++|\\\r\n|\\[\s\S])*+"
    )
    for count in (3, 1)
    for quote in "\"'"
}
"""For each quote, the pattern of what stands between two of them."""

STRING: Final = "|".join(quote + body + quote for quote, body in BODIES.items())

_TRIPLE: Final = "|".join(f"{q}({BODIES[q]})(?:{q}|\\\\?\\Z)" for q in ('"""', "'''"))
# The apostrophe of "can't" opens nothing, though the one of rb'…' does.
_OPENS: Final = r"(?<![^\W_bfruBFRU]')(?<!\w\w\w')"
_REGION: Final = re.compile(
    rf"""{_TRIPLE}|"({BODIES['"']})"|'{_OPENS}({BODIES["'"]})'|#([^\r\n]*)|\\[\s\S]"""
)
_PYTHON: Final = re.compile(
    r"^[ \t]*+(?:(?:async )?def \w+\(|class \w+[(:]|import \w|from [\w.]+ import |return\b|self\.)",
    re.M,
)
_KEYWORDS: Final = "|".join([*keyword.kwlist, "match", "case", "type"])
# Two words in a row that aren't keywords, or the start of an exception's or a log's line
_SENTENCE: Final = re.compile(
    rf"(?<![\w.])(?!(?:{_KEYWORDS})\b)\w++ -{{0,2}}(?!(?:{_KEYWORDS})\b)[^\W\d]"
    r"|^[\w.]*(?:Error|Exception|Warning): |^[\[(]?\d|^(?:DEBUG|INFO|WARNING|ERROR)\b"
)
_ESCAPE: Final = re.compile(
    r"""\\(?:\r?\n|[\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}"""
    r"|U000[0-9a-fA-F]{5})"
)


class Region(NamedTuple):
    """The inside of a string or comment."""

    start: int
    end: int
    quote: str  # or "#"


class Source:
    """A text, and what is known of its structure. Each fact is worked out when first needed."""

    def __init__(self, text: str) -> None:
        self.text = text

    @functools.cached_property
    def lower(self) -> str:
        """Lower case, with every character in its place."""
        return self.text.replace("İ", "I").lower()

    @functools.cached_property
    def _is_python(self) -> bool:
        return _PYTHON.search(self.text) is not None

    @functools.cached_property
    def _edges(self) -> list[int]:
        found = _REGION.finditer(self.text)
        return [edge for match in found if match.lastindex for edge in match.span(match.lastindex)]

    def region(self, at: int) -> Region | None:
        """The string or comment that holds the character at an offset."""
        index = bisect.bisect_right(self._edges, at)
        if index % 2 == 0:
            return None
        start, end = self._edges[index - 1 : index + 1]
        quote = self.text[start - 1]
        tripled = quote != "#" and self.text.startswith(quote * 3, end)
        return Region(start, end, quote * 3 if tripled else quote)

    def in_code(self, at: int) -> bool:
        """Whether an offset is in Python proper: not in a string, a comment or a log's own line."""
        return self._is_python and self.region(at) is None and not self.in_sentence(at)

    def in_sentence(self, at: int) -> bool:
        line = self.lead(at) + self.text[at : at + 120].partition("\n")[0]
        if '"""' in line or "'''" in line:
            return False
        return bool(_SENTENCE.search(re.split("[\"']", _REGION.sub(";", line))[0]))

    def lead(self, at: int) -> str:
        """What stands before an offset on its line, as far back as matters: a line can be huge."""
        return self.text[max(0, at - 200) : at].rpartition("\n")[2]

    def skip_space(self, at: int) -> int:
        ahead = self.text[at : at + 200]
        return at + len(ahead) - len(ahead.lstrip())


def unescape(body: str) -> str:
    """A string literal's value. Unlike the compiler, this never warns of a bad escape."""
    return _ESCAPE.sub(
        lambda match: match[0].replace("\r", "").encode().decode("unicode_escape"), body
    )
