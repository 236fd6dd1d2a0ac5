"""One frame's translation: its source, why it was needed again, its break, and how it ended."""

import weakref
from typing import Any

from d2s_logging._compat import handled_error
from d2s_logging._core.runtime import runtime, wanted
from d2s_logging._engines.kit.changes import strings_in
from d2s_logging._engines.kit.hooks import Watch
from d2s_logging._engines.paddle_sot import callees, failures, guards, lines, state
from d2s_logging._engines.paddle_sot.cache import watch_if_needed
from d2s_logging._engines.paddle_sot.state import ENGINE, Cause, Translation, Version
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Key


def translate(cache: Any, frame: Any, **options: Any) -> Watch:
    code, function = frame.f_code, lines.definition(frame.f_code)
    earlier = state.versions.setdefault((function, code), [])
    earlier[:] = [version for version in earlier if version.guard()]
    (layer, training), followed, call = _layer_in(frame), lines.is_followed(code), _this_call()
    with Translation(function, lines.start(code, function), followed) as translation:
        translation.hide(strings_in(list(frame.f_locals.values())))
        if translation.followed:
            if not lines.is_resumed(code):
                callees.show_source(translation, code)
            # The rest of a function is bound to follow when its beginning is translated again.
            if not (lines.is_resumed(code) and state.translated.get(function) == call):
                own = [version for version in earlier if version.layer == layer]
                guards.report_recompile(translation, frame, own, training)
        state.translated[function] = call
        outcome = yield
        if isinstance(outcome.error, Exception):
            failures.report_failure(translation, outcome.error)
        elif outcome.error is None:
            if guard := outcome.result[1]:
                earlier.append(Version(weakref.ref(guard), layer, training))
            watch_if_needed(code)
            if translation.followed:
                translation.finished()


def simulate(executor: Any, *args: Any) -> Watch:
    """Paddle catches what this raises, and by then has forgotten where it was."""
    if (translation := state.translation()) is None:
        return
    outcome = yield
    if isinstance(error := outcome.error, Exception):
        translation.stack = lines.simulated(translation.site)
        translation.hide_values()
        if failures.is_fallback(error) and translation.followed:
            _report(translation, Event.FALLBACK, failures.of_fallback(translation, error))
    if args:  # the simulation is over, and Paddle is about to collect its garbage
        translation.variables.clear()


def break_at_branch(executor: Any, *args: Any) -> Watch:
    if translation := state.translation():
        yield from _break(translation, failures.of_branch(translation))


def break_at_call(executor: Any, *args: Any) -> Watch:
    if (translation := state.translation()) and (error := handled_error()):
        yield from _break(translation, failures.of_break(translation, error))


def _break(translation: Translation, cause: Cause) -> Watch:
    translation.cause = cause  # of a fallback instead, if Paddle can't break here
    outcome = yield
    # Each caller that tried to inline the function breaks for this cause too.
    is_told = outcome.error is None and translation.followed and wanted(Event.BREAK)
    if is_told and runtime.repeats.is_first((ENGINE, cause.site, cause.reason)):
        _report(translation, Event.BREAK, cause)


def _report(translation: Translation, event: Event, cause: Cause) -> None:
    translation.hide_values()
    fields = {Key.HINT: cause.hint} if cause.hint else {}
    translation.finding(event, cause.site, cause.reason, cause.text, fields)


def _this_call() -> tuple[int, int]:
    from paddle.jit.sot.utils import StepInfoManager

    step = StepInfoManager().current_step_info
    return id(step), step.step_count


def _layer_in(frame: Any) -> tuple[int | None, bool | None]:
    """Its id and mode. Each instance of a layer is compiled for itself, which is no recompile."""
    import paddle

    owner = frame.f_locals.get("self")
    if not issubclass(type(owner), paddle.nn.Layer):
        return None, None
    return id(owner), state.attributes(owner).get("training")
