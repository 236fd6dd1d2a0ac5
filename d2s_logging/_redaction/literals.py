"""Remove every string and comment from code, whether or not it parses.

`tokenize` won't do: it gives up on broken code, and reads f-strings differently in each Python.
"""

import keyword
from collections.abc import Callable
from typing import Final

from d2s_logging._redaction.lexer import BODIES
from d2s_logging._redaction.matches import BLANK
from d2s_logging._redaction.regexes import re

_OPENER: Final = re.compile(r"""(?P<quote>\"\"\"|'''|"|')|#[^\r\n]*""")
_BODY: Final = {quote: re.compile(body + quote) for quote, body in BODIES.items()}
_CONTRACTION: Final = re.compile(r"(?<=[A-Za-z])'(?:t|s|d|m|re|ve|ll)(?=[ .,:])")
_WORD_BEFORE: Final = re.compile(r"\w*$")
_WORD_AFTER: Final = re.compile(r"\w*+(?![\"'])|")
_PREFIXES: Final = frozenset(["", "r", "u", "b", "br", "rb", "f", "fr", "rf", "t", "tr", "rt"])
_REST_OF_LINE: Final = re.compile(r"(?:[^\r\n\\]++|\\\r\n|\\[\s\S]?)*+")
_NEWLINE: Final = re.compile(r"\r\n|\r|\n")
_IN_TEXT: Final = re.compile(r"""\\\r\n|\\[^{}]|\{\{|[{}"'\r\n]""")
_IN_FIELD: Final = re.compile(
    r"""([A-Za-z]{0,2})(\"\"\"|'''|"|')|#[^\r\n]*|[(\[{}\]):]|\w++(?!["'])"""
)


def strip_literals(
    text: str, instead: Callable[[int, int], str | None] | None = None
) -> tuple[str, int]:
    """The code with its strings and comments blanked, and how many. Lines keep their numbers.

    `instead` is given the start and end of each whole string, and may say what takes its place.
    """
    parts: list[str] = []
    done = count = 0
    first: tuple[int, int, int] | None = None  # the state before this line's first string
    while opener := _next_opener(text, done):
        start, quote = opener.start(), opener["quote"]
        if first is None or _NEWLINE.search(text, done, start):
            first = (len(parts), done, count)
        if quote is None:
            end, blank = opener.end(), f"# {BLANK}" if opener[0].strip("# ") else opener[0]
        elif end := _string_end(text, start, quote):
            body = text[start + len(quote) : end - len(quote)]
            blank = (instead and instead(start, end)) or _blank(body, quote)
        elif len(quote) == 3 and not text[start + 3 : start + 4].isalnum():
            # It may close a string that began before the text did, so nothing is sure to be code.
            blank = BLANK + "".join(_NEWLINE.findall(text))
            return blank, 1
        else:
            # The quotes on this line don't pair up, so any of them may be the one that opens.
            index, done, count = first
            del parts[index:]
            spans_lines = len(quote) == 3 or _is_formatted(_prefix(text, start))
            rest = None if spans_lines else _REST_OF_LINE.match(text, start)
            end = len(text) if not rest or re.search("'''|\"\"\"", rest[0]) else rest.end()
            start = (_next_opener(text, done) or opener).start()
            blank = BLANK + "".join(_NEWLINE.findall(text, start, end))
        parts += [text[done:start], blank]
        count += blank != text[start:end]
        done = end
    return "".join([*parts, text[done:]]), count


def _next_opener(text: str, at: int) -> re.Match[str] | None:
    """The next quote or comment sign that isn't the apostrophe of a word such as "can't"."""
    while (opener := _OPENER.search(text, at)) and _CONTRACTION.match(text, opener.start()):
        if _may_open(_prefix(text, opener.start())):
            break
        at = opener.end()
    return opener


def _may_open(word: str) -> bool:
    return word.lower() in _PREFIXES or keyword.iskeyword(word) or word in ("case", "match")


def _blank(body: str, quote: str) -> str:
    if not body:
        return quote * 2
    newlines = _NEWLINE.findall(body)
    if len(quote) == 1:
        return quote + BLANK + "".join("\\" + newline for newline in newlines) + quote
    last = body.rpartition("\n")[2] if newlines else ""
    indent = last[: len(last) - len(last.lstrip(" \t"))]  # so that the code can still be dedented
    return quote + BLANK + "".join(newlines) + indent + quote


def _prefix(text: str, start: int) -> str:
    word = _WORD_BEFORE.search(text[max(0, start - 8) : start])
    return word[0] if word else ""


def _is_formatted(prefix: str) -> bool:
    return prefix.lower() in ("f", "fr", "rf", "t", "tr", "rt")


def _string_end(text: str, start: int, quote: str) -> int:
    """Where the string that opens here ends, or 0 if Python wouldn't take it for one."""
    prefix = _prefix(text, start) if text[start - 1 : start].isalnum() else ""
    if not _may_open(prefix):
        return 0
    if _is_formatted(prefix):
        end = _formatted_end(text, start + len(quote), quote)
    else:
        body = _BODY[quote].match(text, start + len(quote))
        end = body.end() if body else 0
    after = _WORD_AFTER.match(text, end, end + 20)
    return 0 if after and after[0] and not keyword.iskeyword(after[0]) else end


def _formatted_end(text: str, at: int, quote: str) -> int:
    """Since Python 3.12, an f-string's fields can hold any code, its own quote included."""
    stack = [(quote, quote)]  # what is open (a quote, a bracket or a format's colon), and in what
    while stack:
        top, quote = stack[-1]
        token = (_IN_FIELD if top in "([{" else _IN_TEXT).search(text, at)
        if not token:
            return 0
        at, sign = token.end(), token[0]
        if top not in "([{":
            if text.startswith(quote, token.start()):
                if top == ":":
                    return 0
                at = token.start() + len(stack.pop()[0])
            elif sign == "{" or (sign == "{{" and top == ":"):
                at = token.start() + 1
                stack.append(("{", quote))
            elif sign == "}" and top == ":":
                stack.pop()
            elif sign in "\r\n" and len(top) == 1 and top != ":":
                return 0
        elif inner := token[2]:
            if _is_formatted(token[1]):
                stack.append((inner, inner))
            elif body := _BODY[inner].match(text, at):
                at = body.end()
            else:
                return 0
        elif sign in "([{":
            stack.append((sign, quote))
        elif sign in ")]}":
            stack.pop()
        elif sign == ":" and stack[-2][0] not in "([{":
            stack[-1] = (":", quote)
    return at
