"""What AutoGraph decides for each callable that converted code calls."""

import inspect
import sys
import weakref
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, Final

from d2s_logging._compat import handled_error
from d2s_logging._core.code import code_of, name_of, site_of
from d2s_logging._core.conversion import current, reporter
from d2s_logging._core.runtime import runtime, wanted
from d2s_logging._engines.autograph.lines import ENGINE, Lines, converted_call
from d2s_logging._engines.autograph.refusals import NO_SOURCE, described, refusal
from d2s_logging._engines.autograph.rewrites import Rewrites
from d2s_logging._engines.autograph.state import running_trace
from d2s_logging._engines.kit.hooks import Hook, Watch, after, observe
from d2s_logging._engines.kit.places import is_user_file
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Fields, Key
from d2s_logging._model.reasons import Reason

_FRAMEWORKS: Final = frozenset({"tensorflow", "keras", "tf_keras", "malt"})
_CAPACITY: Final = 10_000


class Calls:
    def __init__(self, root: str, lines: Lines, rewrites: Rewrites) -> None:
        self._root, self._lines, self._rewrites = root, lines, rewrites
        self._met: set[object] = set()
        # The engine remembers that it refused a function, but not why.
        self._refused: weakref.WeakKeyDictionary[CodeType, tuple[Reason, str, Fields]]
        self._refused = weakref.WeakKeyDictionary()

    def hooks(self) -> list[Hook]:
        root, left = self._root, "callees that run unconverted"
        cached = f"{root}.pyct.transpiler:PyToPy._cached_factory"
        return [
            after(cached, self._converted_before, "callees that were converted earlier"),
            observe(f"{root}.impl.conversion:cache_allowlisted", self._left, shows=left),
            after(f"{root}.impl.conversion:is_in_allowlist_cache", self._left_before, left),
            after(f"{root}.operators.py_builtins:overload_of", self._builtin, "builtins"),
        ]

    def _converted_before(self, factory: object, owner: object, function: Any, key: object) -> None:
        if not self._is_news(function):
            return
        code = function.__code__
        if is_user_file(code.co_filename):
            if trace := running_trace():
                trace.adopt(code)
            into, call = reporter(ENGINE), self._lines.caller()
            self._rewrites.report_function(into, function)
            into.converted(name_of(code), call)
            into.report(Event.CACHE_HIT, site_of(code).called_from(call))
        else:
            self._rewrites.report_library(code)

    def _left(self, callee: object, options: Any) -> Watch:
        """Called just before a callable first runs unconverted, also after an error."""
        yield
        error, code = handled_error(), _own_code(callee)
        raised = None if error is None else error.__traceback__
        if error is not None and raised and raised.tb_frame is converted_call():
            reason, line, hint = refusal(error, code)
            text = described(error)
            if reason == Reason.NO_SOURCE:
                text = f"{NO_SOURCE}\n{text}"
            if code:
                self._refused[code] = reason, text, hint
                if not is_user_file(code.co_filename) and not code.co_filename.startswith("<"):
                    return  # the framework's own
            fields = {Key.CALLEE: name_of(callee)} | hint
            site = line or self._lines.caller()
            reporter(ENGINE).report(Event.FALLBACK, site, reason, text, fields)
        elif self._is_news(callee):
            self._report(callee, options)

    def _left_before(self, known: bool, callee: object, options: Any) -> None:
        if self._is_news(callee) and _listening():
            self._report(callee, options)

    def _builtin(self, overload: object, callee: object) -> None:
        if self._is_news(callee) and wanted(Event.SKIPPED) and self._lines.user_is_calling():
            reason = Reason.BUILTIN if overload is callee else Reason.BUILTIN_REPLACED
            reporter(ENGINE).skipped(name_of(callee), reason, self._lines.caller())

    def _report(self, callee: object, options: Any) -> None:
        code = _own_code(callee)
        refused = self._refused.get(code) if code else None
        reason, text, hint = refused or (*_why_left(callee, code, options), {})
        if reason is None or (reason == Reason.FRAMEWORK_API and not wanted(Event.SKIPPED)):
            return
        if written := code_of(callee):
            reporter(ENGINE).involves(written.co_filename)
        mine = reason == Reason.NO_SOURCE or (written and is_user_file(written.co_filename))
        if mine or self._lines.user_is_calling():
            event = Event.FALLBACK if refused or reason == Reason.NO_SOURCE else Event.SKIPPED
            fields = {Key.CALLEE: _name(callee)} | hint
            reporter(ENGINE).report(event, self._lines.caller(), reason, text, fields)

    def _is_news(self, callee: object) -> bool:
        """Outside a trace, converted code decides again on every call: stop early for those."""
        # `converted_call()`, without the generators: this runs on each of malt's calls.
        call: FrameType | None = sys._getframe(3)  # past the listener and its hook
        while call and call.f_code.co_name != "converted_call":
            call = call.f_back
        if not (call and (above := call.f_back)) or current(ENGINE):
            return True
        own = callee.__func__ if type(callee) is MethodType else callee
        what = id(own.__code__) if type(own) is FunctionType else name_of(own)
        code = above.f_code
        key = (
            code.co_filename,
            code.co_firstlineno,
            above.f_lasti,
            what,
            runtime.settings.verbosity(),
        )
        if key in self._met:
            return False
        if len(self._met) >= _CAPACITY:
            self._met.clear()
        self._met.add(key)
        return True


def _listening() -> bool:
    """In a trace even a skip that isn't logged may explain a failure."""
    return wanted(Event.SKIPPED) or current(ENGINE) is not None


def _function(callee: object) -> object:
    """What runs when it is called."""
    if type(callee) is MethodType:
        callee = callee.__func__
    if type(callee) is FunctionType:
        return callee
    found = inspect.getattr_static(type(callee), "__call__", None)
    return found if type(found) is FunctionType else callee


def _own_code(callee: object) -> CodeType | None:
    function = _function(callee)
    return function.__code__ if type(function) is FunctionType else None


def _why_left(callee: Any, code: CodeType | None, options: Any) -> tuple[Reason | None, str | None]:
    """The first reason that holds, in the engine's order. None if it is converted elsewhere."""
    function, kind = _function(callee), type(callee)
    if code and code.co_name == "wrapper" and "DISABLED" in code.co_names:
        return Reason.MARKED, None
    if type(function) is FunctionType and "autograph_info__" in vars(function):
        return None, None
    if kind.__module__.endswith(".polymorphic_function"):  # a tf.function has a trace of its own
        return None, None
    if issubclass(kind, type):
        return Reason.CONSTRUCTOR, None
    if kind.__module__.startswith(("wrapt", "_wrappers")) or kind.__name__ == "_lru_cache_wrapper":
        return Reason.OTHER, "AutoGraph doesn't look inside wrapt's decorators or lru_cache"
    module = function.__module__ if type(function) is FunctionType else kind.__module__
    if str(module).partition(".")[0] in _FRAMEWORKS:
        return Reason.FRAMEWORK_API, None
    if code and code.co_filename == "<string>":
        return Reason.NO_SOURCE, NO_SOURCE
    if code and is_user_file(code.co_filename):
        if code.co_flags & inspect.CO_GENERATOR:
            return Reason.GENERATOR, None
        if not options.internal_convert_user_code:
            return Reason.MARKED, "The caller was converted with recursive=False"
    return Reason.LIBRARY, None


def _name(callee: Any) -> str:
    return str(callee.__name__) if type(callee).__name__ == "ufunc" else name_of(callee)
