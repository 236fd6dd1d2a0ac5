"""Values that are tied to a credential's name, in Python, a shell, a config file or a message."""

import functools
import re
from collections.abc import Iterable
from typing import Final

from d2s_logging._redaction._expressions import LITERAL, Piece, Value, pieces, values
from d2s_logging._redaction._lexer import STRING, Region, Source, unescape
from d2s_logging._redaction._names import Credential, Level, credential
from d2s_logging._redaction._prose import bare_value
from d2s_logging._redaction._spans import Span
from d2s_logging._redaction._values import is_secret

_NAME_REST: Final = re.compile(r"(?:[A-Za-z0-9_À-ɏЀ-ӿ]|-(?=[A-Za-z])){0,60}")
_NAME_REVERSED: Final = re.compile(r"[\w-]{0,60}(?:[ .][A-Za-z]{2,13}\b)?")
_CLOSERS: Final = r"(?:[\])]|\.(?:strip|lower|encode|decode|get_secret_value)\(\))*+"
_TIE: Final = re.compile(
    rf"""(?P<closed>\\*["'`]|\*\*)?{_CLOSERS}[ \t]*+(?:
        (?P<compared>[=!]==?|(?:not[ ])?in(?=[ ]?[(\[{{])|\.(?:startswith|endswith|equals)(?=\())
      | (?::[ ]?[A-Za-z][\w.]*+(?:\[[^\n=]{{1,80}}\])?(?:[ ]\|[ ]\w+)*[ ]?(?==[ "']))?
        (?P<assigned>[:+?]?=>?|＝|<-|->|or(?=[ ]["'])|%3[Dd])
      | (?P<colon>[:：]) | (?P<comma>,) | (?P<call>\() | (?P<tag>>(?=[^\s<]{{1,200}}</))
      | (?P<said>(?:(?:for|of)[ ][\w .@-]{{1,40}}?[ ]?)?
          (?:(?:is|was|(?:set|changed|reset)[ ]to|ist|est|es)\b:?|(?<=\w)[:=](?=[ ]))
          |[^\W\x00-\x7f]{{0,4}}?[是为為は은는:：][:：]?)
      | (?<=[ \t])(?P<spaced>) | (?<=[^\x00-\x7f])(?P<joined>)(?=[A-Za-z0-9])
    )[ \t]*+""",
    re.X,
)
_LITERAL: Final = re.compile(LITERAL)
_SCHEME: Final = re.compile(r"(?i:bearer|basic|token|digest|bot|api-?key|key|negotiate) +")
_OPERAND: Final = rf"(?:[bfru]?(?:{STRING})|[\w.]+(?:\[[^\]\n]*\])?)"
_SECOND_OF_TWO: Final = re.compile(rf"""["'\]]*[ ]?[=:]?[ ]?[(\[]\s*{_OPERAND}\s*,\s*""")
_LOGIN: Final = re.compile(r"(?i).*(?:login|auth|authenticate|creds|credentials?)")
_DEFAULT: Final = re.compile(
    r"""(?:[^()\n]|\n(?=[ \t])|\([^()]*\)){0,200}?\b(?:default|value)["']?[ ]?[=:][ ]?"""
)
_COMPARED_BEFORE: Final = re.compile(
    rf"(?:{LITERAL})(?:\s*[=!]=\s*[\w.]*(?:[(\[][\"']?)?|(?P<comma>,\s*[\w.]*)|(?P<note>[,)]?\s+#[\w ]*))$"
)
_TARGETS: Final = re.compile(r"((?:[\w.]+, ?)*)[\w.]*$")
_MORE_TARGETS: Final = re.compile(r"(?:, ?[\w.]+){0,8}\)? = \(?")
_NEXT_ITEM: Final = re.compile(rf"\s*{_OPERAND}\s*,\s*")
_RESULT: Final = re.compile(r"\b(?:return|yield|case)[ \t]+")
_NEXT_LINE: Final = re.compile(r"[|>]?-?[ \t]*\r?\n[ \t#]*+")
_ASSIGNMENT: Final = re.compile(r"(?<![\w.])([\w.]++)(?:: ?\w+)? ?\+?= ?(?=[bfru(]{0,2}[\"'\w])")
_PARAMETERS: Final = re.compile(r"def (\w+)\((?:self, ?|cls, ?)?((?:[^(),]*,)*)\s*$")


class Ties:
    """Collects the secrets of one text, and the whole values of those that stand in pieces."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.spans: list[Span] = []
        self.wholes: list[tuple[str, str]] = []
        self._followed: set[tuple[str, Level]] = set()

    def search(self, stems: Iterable[str]) -> None:
        seen = set()
        for stem in sorted(stems):
            at = self.source.lower.find(stem)
            while at >= 0:
                end = _match_end(_NAME_REST, self.text, at + len(stem))
                if end not in seen:
                    seen.add(end)
                    self._name(at, end)
                at = self.source.lower.find(stem, end)

    def _name(self, at: int, end: int) -> None:
        text = self.text
        lead = _match_end(_NAME_REVERSED, text[max(0, at - 80) : at][::-1], 0)
        name = text[at - lead : end]
        own = re.split("[ .]", name)[-1]
        start = end - len(own)
        if _LOGIN.fullmatch(own) and (second := _SECOND_OF_TWO.match(text, end, end + 300)):
            self._expression(second.end(), len(text), Credential(Level.STRONG, "password"))
        found = credential(name if credential(own).level else own)
        if not found.level:
            return
        if found.level > Level.WEAK:
            self._look_back(start, end, found)
        tie = _TIE.match(text, end, end + 200)
        if not tie:
            return
        region = self.source.region(start)
        if region and region.quote != "#" and text[region.end + 1 : region.end + 2].isalnum():
            region = None if len(region.quote) == 1 else region  # a stray quote misled the lexer
        if region and tie["closed"] and tie.end("closed") > region.end:
            region = None
        if region and tie.end() >= region.end and region.quote != "#":
            self._after_string(region, found)
        else:
            self._tied(tie, start, region, found)

    def _tied(
        self, tie: re.Match[str], start: int, region: Region | None, name: Credential
    ) -> None:
        text, at, how = self.text, tie.end(), tie.lastgroup or ""
        limit = region.end if region else len(text)
        weaker = name._replace(level=min(name.level, Level.MEDIUM))
        if how == "call":
            if text.endswith("def ", 0, start):
                self._results(start, name)
            elif name.level > Level.WEAK:
                setter = text.startswith(("set", "check", "verify", "with", "Secret"), start)
                self._arguments(at, limit, name if setter else weaker)
        elif how == "comma":
            self._listed(tie, start, limit, name)
        elif how == "colon" and text.endswith("match ", 0, start):
            self._results(start, name)
        elif (
            how == "colon"
            and re.match(r"\s*(?:if|elif|while) ", self._lead(start))
            and not (region or tie["closed"])
        ):
            return
        else:
            if how in ("colon", "assigned") and (below := _NEXT_LINE.match(text, at, at + 200)):
                if how == "colon" and not tie["closed"]:
                    self._default(at, limit, weaker, "\n")
                at, name, how = below.end(), weaker, "below"
                limit = limit if at < limit else len(text)
            flag = text.startswith("-", start)
            loose = how in ("spaced", "joined", "below") and not flag
            if not _LITERAL.match(text, at, limit):
                span = bare_value(self.source, start, at, region, "assigned" if flag else how, name)
                if span:
                    self.spans.append(span)
                    return
                if loose or how == "said":
                    return
            if how == "assigned" and self._unpacked(start, tie.start(), limit, name):
                return
            name = weaker if loose and name.kind != "password" else name
            self._expression(at, limit, name, compared=how == "compared")

    def _lead(self, start: int) -> str:
        return self.text[self.source.line_start(start) : start]

    def _after_string(self, region: Region, name: Credential) -> None:
        """`"password=" + "…"`, or `"token: %s" % "…"`"""
        at = region.end + len(region.quote)
        if joined := re.match(r"\s*([+,]?)\s*(?=[bfru]?[\"'])", self.text[at : at + 100]):
            level = min(name.level, Level.MEDIUM) if joined[1] != "+" else name.level
            self._expression(at + joined.end(), len(self.text), name._replace(level=level))

    def _listed(self, tie: re.Match[str], start: int, limit: int, name: Credential) -> None:
        """A name before a comma: `getenv("PASSWORD", "…")`, or one of several targets."""
        text, at = self.text, _match_end(re.compile(r"\s*"), self.text, tie.end())
        lead = self._lead(start)
        if tie["closed"]:
            self._default(at, limit, name, "")
            literal = _LITERAL.match(text, at, limit)
            following = literal[0].strip("\"'") if literal else ""
            if (
                following.startswith("-")
                or credential(following[:60]).level
                and following.replace("_", "").isalpha()
            ):
                return
            # In a list of names, the next is only another name.
            first = re.search(r"(?:\w\(\s*(?:[\w.]+, )?|^\s*)\\*[\"']$", lead) or text[start] == "-"
            level = name.level if first and lead.strip("\"' ") else min(name.level, Level.MEDIUM)
            self._expression(at, limit, name._replace(level=level))
        elif not self._unpacked(start, tie.start(), limit, name) and name.level > Level.WEAK:
            if re.search(r"(?i)(?:compare|equal|eq|check|verify)\w*\([\w.]*$", lead):
                self._expression(at, limit, name)

    def _default(self, at: int, limit: int, name: Credential, lead: str) -> None:
        """`add_argument("--token", default="…")`, or a `value:` below a `name:`."""
        default = _DEFAULT.match(self.text, at, min(limit, at + 400))
        if default and default[0].startswith(lead) and "}" not in default[0]:
            self._expression(default.end(), limit, name)

    def _unpacked(self, start: int, end: int, limit: int, name: Credential) -> bool:
        """`user, password = "…", "…"`"""
        rest = _MORE_TARGETS.match(self.text, end, end + 200)
        lead = self._lead(start).lstrip(" \t(") if rest else ""
        before = _TARGETS.match(lead)
        if not rest or not before or "," not in before[1] + rest[0]:
            return False
        at = self._item(rest.end(), limit, before[1].count(","))
        self._expression(at, limit, name)
        return True

    def _item(self, at: int, limit: int, index: int) -> int:
        for _ in range(index):
            item = _NEXT_ITEM.match(self.text, at, limit)
            at = item.end() if item else limit
        return at

    def _arguments(self, at: int, limit: int, name: Credential) -> None:
        """`set_password("…")`, `set_password(user, "…")`"""
        if second := _NEXT_ITEM.match(self.text, at, limit):
            self._expression(at, limit, name._replace(level=Level.WEAK))
            at = second.end()
        if not re.match(r"\s*\w+=", self.text[at : at + 60]):
            self._expression(at, limit, name)

    def _look_back(self, start: int, end: int, name: Credential) -> None:
        """`"…" == password`, and a literal with only a comment to say what it is."""
        lead = self._lead(start)
        if not ("'" in lead or '"' in lead) or not re.search(r"[=!]=|#|(?:digest|qual)\(", lead):
            return
        match = _COMPARED_BEFORE.search(self.text, start - len(lead), start)
        if match and not (match["comma"] and "(" not in lead):
            if match["note"]:
                name = name._replace(level=Level(name.level - 1))
            self._judge(Value(name.level, list(pieces(match))), name.kind)

    def _results(self, start: int, name: Credential) -> None:
        """What a function of this name returns, or the cases of a `match` on it."""
        lead = self._lead(start)
        outdented = rf"\n[ \t]{{0,{len(lead) - len(lead.lstrip())}}}[^\s)#]"
        end = re.compile(outdented).search(self.text, start, start + 4000)
        limit = end.start() if end else start + 4000
        for result in _RESULT.finditer(self.text, start, limit):
            if result[0].startswith("case") == lead.endswith("match "):
                self._expression(result.end(), len(self.text), name)

    def _expression(self, at: int, limit: int, name: Credential, *, compared: bool = False) -> None:
        for value in values(self.text, at, limit, name.level, compared=compared):
            self._judge(value, name.kind)
            if value.level > Level.WEAK:
                self._follow(value, name.kind)

    def _follow(self, value: Value, kind: str) -> None:
        """Through variables: `a = "…"`, and then `password = a + b`."""
        while value.variables:
            variable = value.variables.pop(0)
            if (variable, value.level) not in self._followed:
                self._followed.add((variable, value.level))
                for at in self._assignments.get(variable, ()):
                    region = self.source.region(at - 1)
                    for inner in values(
                        self.text, at, region.end if region else len(self.text), value.level
                    ):
                        self._judge(inner, kind)
                        value.variables += inner.variables if inner.level == value.level else []

    @functools.cached_property
    def _assignments(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for match in _ASSIGNMENT.finditer(self.text):
            if self.text[match.end() - 1] == " ":  # not a keyword argument
                found.setdefault(match[1], []).append(match.end())
        return found

    def _judge(self, value: Value, kind: str) -> None:
        parts = value.pieces
        if parts and (scheme := _SCHEME.match(self.text, *parts[0])):
            parts = [Piece(scheme.end(), parts[0].end), *parts[1:]]
            value.level = max(value.level, Level.MEDIUM)
        texts = [self.text[start:end] for start, end in parts]
        whole = "".join(texts)
        if is_secret(unescape(whole).strip(), value.level):
            self.spans += [(*part, kind) for part in parts if part.start < part.end]
            if len(parts) > 1:
                self.wholes.append((whole, kind))


def _match_end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
