"""Redact the fields of a record, each according to what it can hold."""

import hashlib
from collections.abc import Collection
from typing import Any, Final

from d2s_logging._model.events import Event
from d2s_logging._model.fields import Aspect, Fields, Key, Language, Sensitivity, keys_of
from d2s_logging._redaction.likeness import is_secret
from d2s_logging._redaction.literals import strip_literals, strip_numbers
from d2s_logging._redaction.masking import TooLargeError, mask_secrets, memory
from d2s_logging._redaction.matches import BLANK, marker
from d2s_logging._redaction.names import Credential, Level, credential
from d2s_logging._redaction.policy import Mode, Policy
from d2s_logging._trap import reraise_foreign

_PLAIN, _NAMES, _MESSAGES, _PROSE, _CHANGES, _ELEMENTS = (
    keys_of(Sensitivity[name]) for name in ("FIXED", "NAME", "MESSAGE", "TEXT", "VALUE", "ELEMENT")
)
# For each mode, its name and those of the stricter ones.
_AT_LEAST: Final = [[other.name.lower() for other in Mode if other >= mode] for mode in Mode]
_SECRETS, _LITERALS, _SOURCE = Mode.SECRETS, Mode.LITERALS, Mode.SOURCE  # an enum's lookup is slow
_UNNAMED: Final = credential("")


class _Withheld(Exception):
    """The mode removes the whole field."""


def redact_fields(fields: Fields, policy: Policy, hidden: Collection[str] = ()) -> Fields:
    """A redacted copy of a record's fields. Idempotent, only tightens, never raises.

    `Key.MESSAGE` is present for `d2s.message` alone. `hidden` holds run-time strings.
    """
    version = memory.version
    redacted = _Redaction(fields, policy, hidden).run()
    if version == memory.version:
        return redacted
    # A secret that one field has just given away may stand, unnamed, in an earlier one.
    return _Redaction(fields, policy, hidden).run()


class _Redaction:
    __slots__ = ("count", "fields", "hidden", "mode", "patterns")

    def __init__(self, fields: Fields, policy: Policy, hidden: Collection[str]) -> None:
        self.fields, self.mode, self.patterns = fields, policy.mode, policy.patterns
        self.hidden, self.count = hidden, 0

    def run(self) -> Fields:
        fields, mode = self.fields, self.mode
        out = fields.copy()
        for key, value in fields.items():
            if key in _PLAIN:
                continue
            try:
                if key == Key.CODE:
                    self._code(value, out)
                elif mode:
                    out[key] = self._name(value) if self._is_name(key) else self._field(key, value)
            except Exception as error:
                reraise_foreign(error)
                self._withhold(out, key, error)
        if fields.get(Key.REDACTION_MODE) not in _AT_LEAST[mode]:
            out[Key.REDACTION_MODE] = _AT_LEAST[mode][0]
        earlier = fields.get(Key.REDACTION_COUNT)
        out[Key.REDACTION_COUNT] = self.count + earlier if type(earlier) is int else self.count
        return out

    def _is_name(self, key: str) -> bool:
        return key in _NAMES and not (key == Key.HINT and Key.HINT_REFERENCE in self.fields)

    def _withhold(self, out: Fields, key: str, error: Exception) -> None:
        if isinstance(error, _Withheld):
            out.setdefault(Key.WITHHELD, "mode")
        else:
            out[Key.WITHHELD] = "too_large" if isinstance(error, TooLargeError) else "error"
            if key == Key.CODE:
                out.pop(Key.CODE_HASH, None)  # it is of text that was redacted less
        self.count += 1
        if key == Key.MESSAGE:
            out[key] = BLANK if isinstance(error, _Withheld) else marker(out[Key.WITHHELD])
        else:
            del out[key]

    def _field(self, key: str, value: Any) -> Any:
        if key in _CHANGES and self.fields.get(Key.CHANGE_ASPECT, Aspect.VALUE) != Aspect.VALUE:
            return self._name(value)
        if self.mode >= _LITERALS:
            return self._strictly(key, value)
        if key in _MESSAGES or key in _PROSE:
            return self._text(value) if type(value) is str else self._bound(value, _UNNAMED)
        if key in _CHANGES:
            return self._argument(value)
        return value if key in _ELEMENTS else self._bound(value, credential(key))

    def _counted(self, result: tuple[str, int]) -> str:
        self.count += result[1]
        return result[0]

    def _name(self, value: Any) -> Any:
        if isinstance(value, str):
            value, count = mask_secrets(value, self.patterns, True)
            self.count += count
        return list(map(self._name, value)) if type(value) is list else value

    def _text(self, text: str, hide: bool = True) -> str:
        text, count = mask_secrets(text, self.patterns, False, self.hidden if hide else ())
        self.count += count
        return text

    def _stripped(self, text: str, hide: bool = True) -> str:
        """Literals go first, so that no guess about a secret can move a quote or a comment sign."""
        if hide and self.hidden:  # an engine may print one with its quotes unescaped
            text = self._text(text)
        else:
            mask_secrets(text, self.patterns)  # to learn them
        return self._text(self._counted(strip_literals(text)), hide=False)

    def _code(self, code: str, out: Fields) -> None:
        graph = self.fields.get(Key.CODE_LANGUAGE) == Language.GRAPH
        if self.mode < _LITERALS:
            code = self._text(code, graph) if self.mode else code
            size = len(code)
        else:
            size = len(mask_secrets(code, self.patterns, False, self.hidden if graph else ())[0])
            code = self._stripped(code, graph)
            code = self._counted(strip_numbers(code)) if graph else code
        if self.fields.get(Key.REDACTION_MODE) != "literals":
            out[Key.CODE_SIZE] = size
        out[Key.CODE] = code
        out[Key.CODE_HASH] = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
        if self.mode == _SOURCE:
            raise _Withheld

    def _strictly(self, key: str, value: Any) -> str:
        """Under `literals` and `source`. Most prose goes, since it can hold a value unquoted."""
        if isinstance(value, str) and value == BLANK:
            return value
        own_words = key == Key.REASON_TEXT and self.fields.get(Key.EVENT) == Event.DROPPED
        if self.mode == _SOURCE or not (key in _MESSAGES or own_words):
            raise _Withheld
        if isinstance(value, dict):  # a structured message
            value = value.get("event", BLANK)
        template = self.fields.get(Key.MESSAGE_TEMPLATE, value)
        return self._stripped(template)

    def _argument(self, value: Any) -> Any:
        """A value that caused a recompile. Any string in it is the program's data."""
        if isinstance(value, str) and ("'" in value or '"' in value):
            return self._stripped(value)
        return self._bound(value, credential(str(self.fields.get(Key.CHANGE_SUBJECT))))

    def _bound(self, value: Any, name: Credential) -> Any:
        """A value of the application's, under a name that may be a credential's."""
        if type(value) is str:
            return (name.level and self._by_name(value, name)) or self._text(value)
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int) and not self.patterns:
            pin = name.level and value >= 1000 and name.level == Level.STRONG
            return (pin and self._by_name(str(value), name)) or value
        if isinstance(value, dict):
            inherited = name.at_most(Level.MEDIUM)
            return {
                self._name(key): self._bound(item, max(credential(str(key)), inherited))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            count, items = self.count, [self._bound(item, name) for item in value]
            if count == self.count:
                return value
            return items if isinstance(value, list) else tuple(items)
        return self._by_name(str(value), name) or self._object(value)

    def _by_name(self, value: str, name: Credential) -> str | None:
        if not is_secret(value, name.level) or (value.isdigit() and len(value) < 4):
            return None
        memory.learn([(value, name.kind)])
        self.count += 1
        return marker(name.kind)

    def _object(self, value: object) -> object:
        """An object stays itself unless a formatter would show a secret in it."""
        for text in dict.fromkeys([repr(value), str(value)]):
            if (cleaned := self._text(text)) != text:
                return cleaned
        return value
