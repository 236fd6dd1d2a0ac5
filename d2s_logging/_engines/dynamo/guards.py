"""A failed guard in plain words.

torch gives it as text: `tensor 'x' size mismatch at index 0. expected 3, actual 5`, or an
expression that no longer holds, such as `self._modules['drop'].training == True`.
"""

import ast
import inspect
import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, Final

import torch

from d2s_logging._engines.dynamo.state import Frame
from d2s_logging._engines.kit.changes import Change, shown
from d2s_logging._model.fields import Aspect

_STRING: Final = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_PATH: Final = rf"(?P<path>[A-Za-z_]\w*(?:\.\w+(?![\w(])|\[(?:-?\d+|{_STRING})\])*)"
_CONDITION: Final = re.compile(rf"(?:tensor '.*?' (?=\w+ .*mismatch))?(?:{_STRING}|[^#\n])*")
_COMPILE_ID: Final = re.compile(r"^\s*(?:- )?[!\d/-]+: ")
_TENSOR: Final = re.compile(r"tensor '(?P<path>.*?)' (?P<what>[a-z_ ]+) mismatch(?P<rest>.*)")
_NO_TENSOR: Final = re.compile(rf"^expected type of '{_PATH}' to be")
_EXPECTED: Final = re.compile(r"expected (?:requires_grad=)?(.*?)(?:, actual (.*))?$")
_SHARED: Final = re.compile(rf"Duplicate tensor|{_PATH} is (?!not |None|True|False)")
_SIZE: Final = re.compile(r"size=(\[.*?\])")
_TABLES: Final = ("_modules", "_parameters", "_buffers", "__dict__")
_NAME_IN: Final = re.compile(
    rf"(?:{'|'.join(_TABLES)}|\bG|kwargs|param_groups\[\d+\])\[{_STRING}\]"
)
_MISSING: Final = object()

# What a guard's expression compares. The first match counts.
_ASPECTS: Final = [
    (re.compile(pattern), aspect)
    for pattern, aspect in [
        (rf"^len\({_PATH}\) [=!]= (?P<before>\d+)", Aspect.LENGTH),
        (rf"^not {_PATH}$", Aspect.LENGTH),
        (rf"^___check_type_id\({_PATH}, \d+\)(?:, type=<class '(?P<before>.*)'>)?", Aspect.TYPE),
        (_NO_TENSOR.pattern, Aspect.TYPE),
        (rf"^{_PATH} is not None", Aspect.TYPE),
        (rf"^___check_obj_id\({_PATH}", Aspect.IDENTITY),
        (rf"^{_PATH} (?:==|is) (?P<before>(?!.*\.size\(\)).*)", Aspect.VALUE),
        (rf"{_PATH}\.(?:size|stride)\(\)", Aspect.SHAPE),
        (rf"^KeyError on {_PATH}", Aspect.VALUE),
        (rf"^(?:not )?___dict_contains\({_STRING}, {_PATH}", Aspect.VALUE),
        (rf"^(?:not )?(?:[\w.]+\()*(?:-?[\d.]+ [<>=!]+ )?{_PATH}", Aspect.VALUE),
    ]
]


def condition(reason: str) -> str:
    """Without the compile's number before it and the source line after it."""
    found = _CONDITION.match(_plain(_COMPILE_ID.sub("", reason)))
    return found[0].strip() if found else reason


def closest(
    reasons: list[str], entries: list[Any], compiling: Frame, frame: Any
) -> tuple[str, Any] | None:
    """The earlier compile that came nearest to serving this call, with the guard that failed.

    torch lists the most recently used first, but after an evaluation that one says only that the
    mode is back, when it is a new shape that the training graph can't take.
    """
    pairs = list(zip(reasons, entries, strict=False))
    if compiling.wrapped:  # torch's wrapper is one function, whatever it is wrapped round
        own = f"___check_type_id(fn, {id(type(frame.f_locals['fn']))})"
        pairs = [
            (reason, entry)
            for reason, entry in pairs
            if all(
                part.startswith(own)
                for part in _conditions(entry)
                if part.startswith("___check_type_id(fn,")
            )
        ]

    if pairs and ".training " in (mode := condition(pairs[0][0])):
        # A guard stops at its first failure, so the others may be for the wrong mode too.
        pairs[1:] = [pair for pair in pairs[1:] if mode not in _plain(str(pair[1].guard_manager))]

    def distance(pair: tuple[str, Any]) -> int:
        text = condition(pair[0])
        return len(text.split()) if text.startswith("GLOBAL_STATE") else ".training " in text

    return min(pairs, key=distance, default=None)


def quoted_in(reasons: str) -> Iterator[str]:
    """The strings that guards compare with: values of an earlier call."""
    lines = [line for line in reasons.splitlines() if _COMPILE_ID.match(line)]
    for text in map(condition, lines + "; ".join(lines).split("; ")):
        if text.startswith("BACKEND_MATCH"):
            continue
        text = tensor["path"] if (tensor := _TENSOR.match(text) or _NO_TENSOR.match(text)) else text
        for literal in re.findall(_STRING, _NAME_IN.sub("", text.partition(", type=<")[0])):
            yield literal[1:-1]


def has_key(path: str) -> bool:
    """Whether a string in the path is a key of the program's, and not a variable's name."""
    return re.search(_STRING, _NAME_IN.sub("", _plain(path))) is not None


def explain(compiling: Frame, frame: Any, entry: Any) -> Change | None:
    """`entry` is the earlier compile whose guard failed."""
    text = compiling.last_change
    if text.startswith("GLOBAL_STATE changed"):
        return _global_state(text.partition(":")[2].split())
    if text.startswith("BACKEND_MATCH"):
        return Change("the backend", Aspect.IDENTITY, is_global=True)
    if text.startswith("Cache line invalidated"):
        return Change("an object that it used", Aspect.IDENTITY)
    if _SHARED.match(text):
        return Change("which inputs are the same object", Aspect.VALUE)
    if found := _TENSOR.match(text):
        variable = _Variable(found["path"], compiling, frame)
        return _tensor_change(variable, found, entry) if variable.known else None
    for pattern, aspect in _ASPECTS:
        found = pattern.search(text)
        if found and (variable := _Variable(found["path"], compiling, frame)).known:
            return _change(variable, aspect, found.groupdict().get("before"))
    return None


class _Variable:
    """What a guard's path leads to now, found without running any of the user's code."""

    def __init__(self, path: str, compiling: Frame, frame: Any) -> None:
        self.path = path
        root, steps = _parse(path)
        self.is_global = root == "G" and bool(steps) and root not in frame.f_locals
        if self.is_global:
            root, steps = str(steps[0][1]), steps[1:]
        self.value = (frame.f_globals if self.is_global else frame.f_locals).get(root, _MISSING)
        self.known = self.value is not _MISSING
        for is_attribute, key in steps:
            self.value = _follow(self.value, is_attribute, key)
        self.subject = self._subject(root, steps, compiling)

    def change(self, aspect: str, before: str | None = None, after: str | None = None) -> Change:
        return Change(self.subject, aspect, before, after, self.is_global)

    def _subject(self, root: str, steps: list[tuple[bool, Any]], compiling: Frame) -> str:
        code = compiling.original
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & inspect.CO_VARARGS)
        keywords = code.co_varnames[count] if code.co_flags & inspect.CO_VARKEYWORDS else None
        if self.is_global:
            module = root.removeprefix("__import_").replace("_dot_", ".")
            return f"global {module}{_spelt(steps)}"
        if root == keywords and steps:
            return f"argument {steps[0][1]}{_spelt(steps[1:])}"
        if root == "self" or (compiling.wrapped and root == "fn"):
            return f"self{_spelt(steps)}"
        if root.startswith(("___stack", "__resume", "__nested")):
            return f"the value from line {compiling.code.co_firstlineno}"
        if root in code.co_freevars:
            self.is_global = True
            return f"closure variable {root}{_spelt(steps)}"
        kind = "argument" if root in code.co_varnames[: count + bool(keywords)] else "variable"
        return f"{kind} {root}{_spelt(steps)}"


def _parse(path: str) -> tuple[str, list[tuple[bool, Any]]]:
    """The first name, and for each step after it whether it is an attribute, and its key."""
    steps: list[tuple[bool, Any]] = []
    try:
        node = ast.parse(path, mode="eval").body
    except SyntaxError:
        return "", steps
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.Attribute):
            steps.insert(0, (True, node.attr))
            node = node.value
        elif isinstance(node, ast.Subscript):
            steps.insert(0, (False, getattr(node.slice, "value", _MISSING)))
            node = node.value
        else:
            return "", steps
    return node.id, steps


def _follow(value: Any, is_attribute: bool, key: Any) -> Any:
    if value is _MISSING:
        return value
    if is_attribute:
        found = inspect.getattr_static(value, key, _MISSING)
        return _MISSING if inspect.isdatadescriptor(found) else found
    if type(value) in (dict, OrderedDict):
        return value.get(key, _MISSING)
    if type(value) in (list, tuple) and isinstance(key, int) and key < len(value):
        return value[key]
    return _MISSING


def _spelt(steps: list[tuple[bool, Any]]) -> str:
    """As the user would write it. A string that is a key may be data, so it is left out."""
    text, in_table = "", False
    for is_attribute, key in steps:
        if key in _TABLES:
            in_table = True
            continue
        if is_attribute or (in_table and str(key).isidentifier()):
            text += f".{key}"
        elif re.search(r"\.param_groups\[\d+\]$", text):  # an optimizer's setting
            text += f"[{key!r}]"
        else:
            text += f"[{key}]" if in_table or isinstance(key, int) else "[…]"
        in_table = False
    return text


def _change(variable: _Variable, aspect: str, before: str | None) -> Change:
    value = variable.value
    if value is _MISSING:
        return variable.change(aspect, before)
    if variable.path.endswith(".training") and isinstance(value, bool):
        return variable.change(Aspect.MODE, *(("eval", "train") if value else ("train", "eval")))
    if aspect == Aspect.SHAPE:
        return variable.change(aspect, None, _shape(value))
    if aspect == Aspect.TYPE:
        return variable.change(aspect, before and before.rpartition(".")[2], type(value).__name__)
    if aspect == Aspect.LENGTH:
        sized = type(value) in (list, tuple, dict, OrderedDict, set, str)
        return variable.change(aspect, before, str(len(value)) if sized else None)
    if aspect == Aspect.IDENTITY:
        return variable.change(aspect)
    after = str(value) if type(value) in (torch.dtype, torch.device) else shown(value)
    return variable.change(aspect, before, after if before or not after.startswith("<") else None)


def _tensor_change(variable: _Variable, found: re.Match[str], entry: Any) -> Change:
    what = found["what"]
    expected = _EXPECTED.search(found["rest"])
    before, after = expected.groups() if expected else (None, None)
    if what in ("size", "rank"):
        return variable.change(
            Aspect.SHAPE, _earlier_shape(entry, variable), _shape(variable.value)
        )
    if what == "dtype":
        return variable.change(Aspect.DTYPE, _dtype(before), _dtype(after))
    if what == "requires_grad":
        flags = [f"requires_grad={flag}" for flag in (before == "1", before != "1")]
        return variable.change(Aspect.TYPE, *flags)
    if what == "stride":
        return variable.change(Aspect.VALUE, before, after)._replace(
            subject=f"a stride of {variable.subject}"
        )
    if what == "dispatch key set" and before and after:
        return _dispatch_change(variable, before, after)
    return variable.change(Aspect.DEVICE if "device" in what else Aspect.TYPE, before, after)


def _dispatch_change(variable: _Variable, before: str, after: str) -> Change:
    """The keys, device first, also say which modes were on."""
    old, new = (re.findall(r"\w+", keys)[1:] for keys in (before, after))
    if old[:1] != new[:1]:
        return variable.change(Aspect.DEVICE, "".join(old[:1]).lower(), "".join(new[:1]).lower())
    for subject, prefix, on in (("autocast", "Autocast", True), ("inference", "Autograd", False)):
        was, now = (any(key.startswith(prefix) for key in keys) == on for keys in (old, new))
        if was != now:
            return _switched(subject, now)
    return variable.change(Aspect.TYPE, before, after)


def _global_state(names: list[str]) -> Change:
    if "grad_mode" in names:
        return _switched("gradients", torch.is_grad_enabled())
    if autocast := re.search(r"autocast\((\w+)\)_enabled", " ".join(names)):
        return _switched("autocast", torch.is_autocast_enabled(autocast[1]))
    return Change(", ".join(names), Aspect.MODE)


def _switched(subject: str, now: bool) -> Change:
    return Change(subject, Aspect.MODE, *(("off", "on") if now else ("on", "off")))


def _earlier_shape(entry: Any, variable: _Variable) -> str | None:
    """From the earlier compile's `check_tensor(L['x'], ..., size=[3, None], stride=[4, 1])`."""
    for part in _conditions(entry):
        if part.startswith(f"check_tensor({variable.path},") and (found := _SIZE.search(part)):
            return found[1]
    return None


def _conditions(entry: Any) -> Iterator[str]:
    return map(_plain, getattr(entry.guard_manager, "code_parts", ()))


def _plain(text: str) -> str:
    """`x` for `L['x']`, and for the tensor that torch makes of an array or a number."""
    text = re.sub(r"\bL\['(\w+)'\]", r"\1", text)
    text = re.sub(r"___dict_contains\('(\w+)', (\S+)\.__dict__\)", r"is_set(\2.\1)", text)
    return re.sub(r"___(?:from_numpy|as_tensor)\(([^()]*)\)(?:\.item\(\))?", r"\1", text)


def _shape(value: Any) -> str | None:
    if type(value).__module__ == "numpy":
        return str(list(value.shape))
    if not issubclass(type(value), torch.Tensor):
        return None
    with torch._C.DisableTorchFunction():
        return str(list(torch.Tensor.size(value)))


def _dtype(name: str | None) -> str | None:
    """torch says `Float` and `Long` here, for what users know as `float32` and `int64`."""
    dtype = vars(torch).get((name or "").lower().replace("byte", "uint8").replace("char", "int8"))
    return str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else name
