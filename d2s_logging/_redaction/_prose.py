"""Values with no quotes round them, as in a message, a command line or a config file."""

import re
from collections.abc import Iterator
from typing import Final

from d2s_logging._redaction._lexer import Region, Source
from d2s_logging._redaction._names import Credential, Level, credential
from d2s_logging._redaction._spans import Span
from d2s_logging._redaction._values import is_placeholder, is_secret

# It ends at a space, a quote, an escape, a field, or a separator before the next item.
_BARE: Final = re.compile(
    r"""`?(?P<scheme>(?i:bearer|basic|token|digest|bot|api-?key|negotiate)[ ]+)?
    (?P<value>(?:[^\s"'`\\,;&<{，。；、）（]|[,;&](?![\w.-]{1,40}=|[\s"']|$)|<(?!/)){1,4000}+)""",
    re.X,
)
_CODE: Final = re.compile(
    r"[-~*(\[]*+(?:[^\W\d]\w*+(?:\.[^\W\d]\w*+)*+[(\[]|[a-z_]+(?:\.[A-Za-z_]+)+$)|[(\[]"
)
_SNAKE: Final = re.compile(r"_*[a-z]+\d?(?:_+[a-z]*\d?)+|_*[A-Z]+\d?(?:_[A-Z]*\d?)+|_\w+")
_TWO_WORDS: Final = re.compile(
    r"(?<![\w.])(?!(?:if|elif|while|and|or|not|in|is|def|class|return|yield|lambda|assert|await"
    r"|for|else|with|as|raise|async|from|import|del|global|case|match|except)\b)"
    r"\w++ -*(?!(?:if|and|or|not|in|is|for|else|as|import|from)\b)\w"
)
_PHRASE: Final = re.compile(r"(?: [a-z]+){0,23}(?=[ \t]*+(?:[\r\n]|$)|[.,;)](?:\s|$))")
_PROSE_WORDS: Final = frozenset(
    """a an the this that to of for in on or and if is not no be by as at it with from when your our
    str string bytes int bool float dict list tuple object any optional text type tensor callable
    invalid incorrect wrong empty missing correct valid ok bad weak strong too short long unknown
    set same null none here below above known hidden sent given shown kept read present absent
    available mandatory necessary sensitive blank user default error yes mismatch failure success
    """.split()  # noqa: SIM905
)
_ARGUMENT: Final = r"""(?:\\?["'](?P<quoted>[^\s"'\\]+)\\?["']|(?P<bare>[^\s"'\\-][^\s"'\\]*))"""
_WITHIN: Final = r"\b[^\n|;]{0,200}?"
_GAP: Final = r"""(?:["'], *| +)"""
COMMANDS: Final = {
    word: rf"{word}{lead}{_ARGUMENT}"
    for words, lead in [
        ("mysql mysqldump mysqladmin mariadb", rf"""{_WITHIN}[ "']-p"""),
        ("sshpass", rf"{_GAP}[\"']?-p{_GAP}?"),
        ("login mongo mongosh", rf"""{_WITHIN}[ "']-p{_GAP}"""),
        ("redis", rf"""-cli{_WITHIN}[ "']-a{_GAP}"""),
        ("curl", rf"""{_WITHIN}[ "'](?:-u|--user){_GAP}?\\?["']?[\w.@-]*:"""),
        ("IDENTIFIED", r"(?: WITH \w+)? BY "),
        ("identified", r"(?<=['%@] identified)(?: with \w+)? by "),
        ("requirepass", " "),
        ("wandb", " login (?:--relogin )?"),
    ]
    for word in words.split()
}
"""Commands that take a password with no name to it, by a word that they hold."""


def command_passwords(source: Source, word: str) -> Iterator[Span]:
    for match in re.finditer(COMMANDS[word], source.text):
        value = match[match.lastgroup or 0]
        if not is_placeholder(value) and "{" not in value and value[0] not in ",)]":
            yield *match.span(match.lastgroup or 0), "password"


def bare_value(
    source: Source, start: int, at: int, region: Region | None, how: str, name: Credential
) -> Span | None:
    """The secret at an offset, where the name that begins at `start` is tied to one."""
    text = source.text
    limit = region.end if region else len(text)
    match = _BARE.match(text, at, limit)
    if not match or _CODE.match(match["value"]):
        return None
    at, value, level = match.start("value"), _trim(match["value"]), name.level
    end = at + len(value)
    if not value or (value[-1] in "$%" and text.startswith(("{", "("), end)):
        return None
    if region is None and not _TWO_WORDS.search(text, source.line_start(start), start + 1):
        if _is_code(source, start, value, end):
            return None
    if match["scheme"]:
        level, how = max(level, Level.MEDIUM), "spaced"
    if how in ("spaced", "joined", "below", "compared"):
        # Nothing but nearness ties it, so it has to look the part.
        level = Level.MEDIUM if level == Level.STRONG or match["scheme"] else min(level, Level.WEAK)
        if value.replace("-", "").isalpha() and value.count("-") < 2 or not value[0].isalnum():
            level = Level.WEAK
        if value.isdigit() and name.kind == "password" and name.level == Level.STRONG:
            level = Level.STRONG if len(value) >= 4 else Level.NONE
    elif level == Level.STRONG and (value.isalpha() or _SNAKE.fullmatch(value)):
        tight = text[at - 1] in "=>"
        phrase = None if tight else _PHRASE.match(text, end, limit)
        words = text[at : phrase.end() if phrase else end].lower().split()
        if _is_prose(words) or not (tight or phrase):
            level = Level.WEAK
        elif phrase:
            end = phrase.end()
    return (at, end, name.kind) if len(value) > 2 and is_secret(value, level) else None


def _trim(value: str) -> str:
    """Less the punctuation of the sentence or call that it stands in."""
    if value[0].isascii() and (cut := re.search("[\u4e00-\u9fff]", value)):
        value = value[: cut.start()]
    value = value.rstrip(".:")
    for closer, opener in (")(", "][", "}{", "><", ")("):
        if opener not in value:
            value = value.rstrip(closer)
    return value


def _is_code(source: Source, start: int, value: str, end: int) -> bool:
    """Whether a value outside any string is an expression, and not the text of a config file."""
    text = source.text
    lead = text[source.line_start(start) : start]
    if source.is_python and (lead or " " in text[start:end]):
        return True
    if value.isidentifier() and value.islower() and value.isalpha():
        return "(" in lead or text.startswith((",", ")", " +", " or ", " if "), end)
    return bool(_SNAKE.fullmatch(value)) and " = " in text[start:end]


def _is_prose(words: list[str]) -> bool:
    if len(words) == 1 and words[0].endswith(("ed", "ing", "ly")):
        return True
    if not words[0].isascii() or any(credential(word).level for word in words):
        return True
    return sum(word in _PROSE_WORDS for word in words) * 4 > len(words)
