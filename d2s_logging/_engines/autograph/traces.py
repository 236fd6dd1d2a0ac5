"""`tf.function`: each trace, why it was needed again, and errors while its graph runs."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Final

import tensorflow
from tensorflow.python.framework import errors
from tensorflow.python.util import tf_decorator, tf_stack

from d2s_logging._core.code import Site, code_of, name_of
from d2s_logging._core.conversion import reporter
from d2s_logging._core.reporter import Reporter
from d2s_logging._core.runtime import wanted
from d2s_logging._engines.autograph import failures, signatures
from d2s_logging._engines.autograph.lines import ENGINE, calling_line, defined_at, written_at
from d2s_logging._engines.autograph.state import Trace, running_trace
from d2s_logging._engines.kit import hooks as _hooks
from d2s_logging._engines.kit.changes import Change, strings_in
from d2s_logging._engines.kit.hooks import Hook, Trap, Watch, observe, replace
from d2s_logging._engines.kit.places import frames, is_user_file
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Aspect, Key
from d2s_logging._model.reasons import Reason

_PACKAGE: Final = "tensorflow.python.eager.polymorphic_function"
_RUN: Final = f"{_PACKAGE}.atomic_function:InterpolateRuntimeError.__exit__"
_TENSORFLOW: Final = tensorflow.__file__.removesuffix("__init__.py")
_MACHINERY: Final = (f"{os.sep}polymorphic_function{os.sep}", "traceback_utils.py")
_COMPARED: Final = 32  # earlier traces: a function that never settles can have thousands
_INSTANCES: Final = 4  # TensorFlow warns at the fifth
_MOST_STRINGS: Final = 1000
_ANEW: Final = "Create the tf.function, or the model that holds it, once and outside the loop."


class _WithoutUs(tf_stack.StackTraceFilter):  # type: ignore[misc]
    """Each op keeps the stack that made it, and errors print that."""

    def get_filtered_filenames(self) -> frozenset[str]:
        return frozenset({_hooks.__file__, *self.parent.get_filtered_filenames()})


def hooks() -> list[Hook]:
    traced = functools.partial(_traced, Counter())
    return [
        observe(f"{_PACKAGE}.tracing_compilation:_create_concrete_function", traced),
        replace(_RUN, _watching_runs),
    ]


def _traced(
    earlier: Counter[tuple[Site, Site]], signature: Any, context: object, graph: Any, options: Any
) -> Watch:
    function = tf_decorator.unwrap(options.python_function)[1]
    code, above = code_of(function), running_trace()
    internal = bool(code and code.co_filename.startswith(_TENSORFLOW)) and (
        _MACHINERY[0] in str(code) or not _called_by_the_user()
    )
    with Trace(defined_at(code, name_of(function)), code, internal) as trace, _WithoutUs():
        trace.hide(signatures.strings(signature))
        if not internal and wanted(Event.RECOMPILED) and options.function_cache is not None:
            _explain(trace, signature, options, earlier)
        _, error = yield
        if error:
            chain = list(failures.history(error))
            told = next((known for known in trace.errors if any(known is e for e in chain)), None)
            error = told or failures.original(error)
            if told or not trace.internal:
                failures.report(trace, error)
                if above:
                    above.errors.append(error)
            trace.errors.clear()
        elif not trace.internal:
            _report_graph(trace, graph)
            trace.finished()


def _called_by_the_user() -> bool:
    for frame in frames():
        path = frame.f_code.co_filename
        if written_at(frame, frame.f_lineno):
            return True
        if path not in (__file__, _hooks.__file__) and not any(m in path for m in _MACHINERY):
            break
    return False


def _explain(
    trace: Trace, signature: Any, options: Any, earlier: Counter[tuple[Site, Site]]
) -> None:
    call = calling_line()._replace(function=trace.site.function)
    known = [function.function_type for function in options.function_cache.values()[-_COMPARED:]]
    if not known:
        # A new tf.function has an empty cache, however often its Python function has been traced.
        # Each instance of a class, and each of Keras's steps, has one, so a few are no fault.
        earlier[trace.site, call] += 1
        code = trace.code
        is_plain = code and is_user_file(code.co_filename) and code.co_varnames[:1] != ("self",)
        if earlier[trace.site, call] > (1 if is_plain else _INSTANCES) and not trace.parent:
            fields = {Key.CHANGE_SUBJECT: "the tf.function", Key.CHANGE_ASPECT: Aspect.IDENTITY}
            reason = Reason.GLOBAL_STATE_CHANGED
            trace.report(Event.RECOMPILED, call, reason, fields=fields | {Key.HINT: _ANEW})
        return
    changes = min((signatures.differences(old, signature) for old in reversed(known)), key=len)
    if changes:
        others = ", ".join(change.subject for change in changes[1:])
        changes[0].report(trace, call, others and f"Also changed: {others}")
    elif len(known) > 1 or options.scope_type.name != "NO_VARIABLE_CREATION":
        # Otherwise it is the second trace that any function gets if it creates variables.
        Change("saving, device or strategy", Aspect.MODE).report(trace, call)


def _report_graph(trace: Trace, graph: Any) -> None:
    if not wanted(Event.GRAPH):
        return
    operations = graph.get_operations()
    # TensorFlow adds an Identity for each output.
    count = sum(op.type not in ("Placeholder", "Const", "Identity", "NoOp") for op in operations)
    trace.report(Event.GRAPH, fields={Key.OP_COUNT: count})
    trace.dumped(lambda: _listing(operations))


def _listing(operations: list[Any]) -> str:
    """`%2 = AddV2(%0, %1) -> float32[3]  # add`. A GraphDef would hold each constant's value.

    A name is a comment, which strict redaction removes: it can be one of the user's strings.
    """
    outputs = itertools.chain.from_iterable(op.outputs for op in operations)
    numbers = {tensor.name: f"%{number}" for number, tensor in enumerate(outputs)}
    lines = []
    for op in operations:
        results, inputs = (
            ", ".join(numbers.get(tensor.name, "?") for tensor in tensors)
            for tensors in (op.outputs, op.inputs)
        )
        call, types = f"{op.type}({inputs})", ", ".join(map(_type, op.outputs))
        lines.append(f"{f'{results} = {call} -> {types}' if results else call}  # {op.name}")
    return "\n".join(lines)


def _type(tensor: Any) -> str:
    shape = "[?]" if tensor.shape.rank is None else tensor.shape.as_list()
    return f"{tensor.dtype.name}{shape}"


def _watching_runs(original: Callable[..., bool]) -> Callable[..., bool]:
    """Every call of a graph passes here, so it does no more than one test."""

    @functools.wraps(original)
    def leave(context: Any, kind: object, error: BaseException | None, stack: Any) -> bool:
        handled = original(context, kind, error, stack)
        if error is not None:
            with Trap(ENGINE, _RUN):
                _run_failed(context._func, error, stack.tb_frame.f_locals.get("args", ()))
        return handled

    return leave


def _run_failed(function: Any, error: BaseException, inputs: Any) -> None:
    """The end of a dataset is an error too, and the one that every training loop expects."""
    expected = errors.OutOfRangeError | errors.CancelledError
    if not isinstance(error, errors.OpError) or isinstance(error, expected):
        return
    into: Reporter = reporter(ENGINE)
    into.hide(signatures.strings(function.function_type))
    into.hide(_tensor_strings(inputs))
    failures.report(into, error)


def _tensor_strings(inputs: Any) -> Iterator[str]:
    for tensor in inputs:
        if tensorflow.is_tensor(tensor) and tensor.dtype == "string" and hasattr(tensor, "numpy"):
            values = tensor.numpy()
            yield from strings_in(
                values if type(values) is bytes else [*values.flat[:_MOST_STRINGS]]
            )
