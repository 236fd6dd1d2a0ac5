"""Redact the fields of a record, each according to what it can hold."""

import hashlib
from collections.abc import Collection
from typing import Any, Final

from d2s_logging._events import KEYS, Aspect, Event, Fields, Key, Language
from d2s_logging._redaction._literals import strip_literals, strip_numbers
from d2s_logging._redaction._memory import Memory
from d2s_logging._redaction._names import Credential, Level, credential
from d2s_logging._redaction._policy import Mode, Policy
from d2s_logging._redaction._spans import BLANK, marker
from d2s_logging._redaction._text import TooLargeError, mask_secrets, memory
from d2s_logging._redaction._values import is_secret

_NAMES: Final = frozenset(
    [
        *(Key.FUNCTION, Key.FILE, Key.CALLEE, Key.PASS_NAME, Key.PROBE_LABEL, Key.CHANGE_SUBJECT),
        *(Key.RELATED_NAME, Key.RELATED_FILE, Key.HOOK, Key.DROPPED_SINK, Key.EXCEPTION_TYPE),
    ]
)
_PROSE: Final = frozenset([Key.REASON_TEXT, Key.EXCEPTION_MESSAGE, Key.EXCEPTION_STACK])
_MESSAGES: Final = frozenset([Key.MESSAGE, Key.MESSAGE_TEMPLATE])
_CHANGES: Final = frozenset([Key.CHANGE_BEFORE, Key.CHANGE_AFTER])
# The extremes are elements. So is the mean of a constant tensor, and the norm of a one-hot one.
_ELEMENTS: Final = frozenset(
    [
        *(Key.PROBE_HEAD, Key.PROBE_MIN, Key.PROBE_MAX),
        *(Key.PROBE_MEAN, Key.PROBE_NORM, Key.PROBE_FINGERPRINT),
    ]
)
_PLAIN: Final = KEYS - _NAMES - _PROSE - _MESSAGES - _CHANGES - _ELEMENTS - {Key.CODE}
_MODE_NAMES: Final = [mode.name.lower() for mode in Mode]
_SECRETS, _LITERALS, _SOURCE = Mode.SECRETS, Mode.LITERALS, Mode.SOURCE  # an enum's lookup is slow


class _Withheld(Exception):
    """The mode removes the whole field."""


def redact_fields(fields: Fields, policy: Policy, hidden: Collection[str] = ()) -> Fields:
    """A redacted copy of a record's fields. Idempotent, only tightens, never raises.

    `Key.MESSAGE` is present for `d2s.message` alone. `hidden` holds run-time strings.
    """
    version = memory.version
    fields = _Redaction(fields, policy, hidden).run()
    if version != memory.version:  # one field's secret may stand, unnamed, in an earlier field
        fields = _Redaction(fields, policy, hidden).run()
    return fields


class _Redaction:
    __slots__ = ("count", "fields", "hidden", "mode", "patterns")

    def __init__(self, fields: Fields, policy: Policy, hidden: Collection[str]) -> None:
        self.fields, self.patterns = fields, policy.patterns
        self.hidden = Memory((str(value), "value") for value in hidden) if hidden else None
        self.mode, self.count = policy.mode, 0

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
                    out[key] = self._field(key, value)
            except Exception as error:
                self._withhold(out, key, error)
        earlier = fields.get(Key.REDACTION_MODE)
        if earlier not in _MODE_NAMES[mode:]:
            out[Key.REDACTION_MODE] = _MODE_NAMES[mode]
        earlier = fields.get(Key.REDACTION_COUNT)
        out[Key.REDACTION_COUNT] = self.count + (earlier if isinstance(earlier, int) else 0)
        return out

    def _withhold(self, out: Fields, key: str, error: Exception) -> None:
        if isinstance(error, _Withheld):
            out.setdefault(Key.WITHHELD, "mode")
        else:
            out[Key.WITHHELD] = "too_large" if isinstance(error, TooLargeError) else "error"
        self.count += 1
        if key == Key.MESSAGE:
            out[key] = BLANK
        else:
            del out[key]

    def _field(self, key: str, value: Any) -> Any:
        if key in _NAMES:
            return self._name(value)
        if key in _MESSAGES:
            return self._message(value)
        if key in _CHANGES and self.fields.get(Key.CHANGE_ASPECT, Aspect.VALUE) != Aspect.VALUE:
            return self._name(value)
        if self.mode >= _LITERALS:
            return self._strictly(key, value)
        if key in _PROSE:
            return self._text(value)
        if key in _CHANGES:
            return self._argument(value)
        return value if key in _ELEMENTS else self._bound(value, credential(key))

    def _counted(self, result: tuple[str, int]) -> str:
        self.count += result[1]
        return result[0]

    def _name(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        value, count = mask_secrets(value, self.patterns, True)
        self.count += count
        return value

    def _text(self, text: str) -> str:
        return self._counted(mask_secrets(text, self.patterns, False, self.hidden))

    def _code(self, code: str, out: Fields) -> None:
        graph = self.fields.get(Key.CODE_LANGUAGE) == Language.GRAPH
        if self.mode:
            code = self._text(code) if graph else self._counted(mask_secrets(code, self.patterns))
        if self.fields.get(Key.REDACTION_MODE) != "literals":
            out[Key.CODE_SIZE] = len(code)
        if self.mode >= _LITERALS:
            code = self._counted(strip_literals(code))
            code = self._counted(strip_numbers(code)) if graph else code
        out[Key.CODE] = code
        out[Key.CODE_HASH] = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
        if self.mode == _SOURCE:
            raise _Withheld

    def _strictly(self, key: str, value: Any) -> str:
        """Under `literals` and `source`, where prose can quote a value with no quotes round it."""
        if isinstance(value, str) and value == BLANK:
            return value
        own_words = key == Key.REASON_TEXT and self.fields.get(Key.EVENT) == Event.DROPPED
        if own_words and self.mode == _LITERALS:
            return self._counted(strip_literals(self._text(value)))
        raise _Withheld

    def _message(self, message: Any) -> Any:
        if self.mode == _SECRETS:
            return self._bound(message, credential(""))
        if self.mode == _SOURCE:
            return self._strictly(Key.MESSAGE, message)
        if isinstance(message, dict):
            message = message.get("event", BLANK)
        template = self.fields.get(Key.MESSAGE_TEMPLATE, message)
        return self._counted(strip_literals(self._text(template)))

    def _argument(self, value: Any) -> Any:
        """A value that caused a recompile. Any string in it is the program's data."""
        if isinstance(value, str) and ("'" in value or '"' in value):
            return self._counted(strip_literals(self._text(value)))
        return self._bound(value, credential(self.fields.get(Key.CHANGE_SUBJECT, "")))

    def _bound(self, value: Any, name: Credential) -> Any:
        """A value of the application's, under a name that may be a credential's."""
        if isinstance(value, dict):
            inherited = name._replace(level=min(name.level, Level.MEDIUM))
            pairs = [
                (self._name(key), self._bound(item, max(credential(str(key)), inherited)))
                for key, item in value.items()
            ]
            return dict(pairs)
        if isinstance(value, list | tuple):
            count, items = self.count, [self._bound(item, name) for item in value]
            if count == self.count:
                return value
            return items if isinstance(value, list) else tuple(items)
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int) and (name.level < Level.STRONG or value < 1000):
            return value if not self.patterns else self._object(value)
        if name.level and is_secret(str(value), name.level):
            memory.learn([(str(value), name.kind)])
            self.count += 1
            return marker(name.kind)
        return self._text(value) if isinstance(value, str) else self._object(value)

    def _object(self, value: object) -> object:
        """An object stays itself unless a formatter would show a secret in it."""
        for text in dict.fromkeys([repr(value), str(value)]):
            if (cleaned := self._text(text)) != text:
                return cleaned
        return value
