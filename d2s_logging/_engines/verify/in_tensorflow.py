"""`d2s verify` on `tf.function`, gradient tapes and `tf.saved_model.save`."""

import contextlib
import functools
import inspect
import re
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import Any, Final

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import function_type_utils
from tensorflow.python.framework import op_callbacks

from d2s_logging._core.code import Site, code_of, name_of
from d2s_logging._engines.autograph.keras_steps import is_keras, model_site
from d2s_logging._engines.kit.hooks import Hook, Watch, observe, replace
from d2s_logging._engines.kit.places import caller, definition
from d2s_logging._engines.probes import in_tensorflow
from d2s_logging._engines.verify import exports
from d2s_logging._engines.verify.exports import Export, Trial
from d2s_logging._engines.verify.framework import Base
from d2s_logging._engines.verify.watcher import Call, Watcher
from d2s_logging._model.steps import COMPILED
from d2s_logging._trap import suppress

_ENGINE: Final = "autograph"
_FUNCTIONS: Final = "tensorflow.python.eager.polymorphic_function"
_RANDOM: Final = re.compile("Random|Rng|Multinomial|TruncatedNormal|Sample|Shuffle|Timestamp")
_OWN_FILES: Final = tf.__file__.removesuffix("__init__.py")


class Framework(Base):
    name = "tensorflow"
    read = staticmethod(in_tensorflow.read)
    seed = staticmethod(tf.random.set_seed)

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._draws = watcher, 0
        # The signatures of each function's eager calls, and the function of each concrete one.
        self._untraced: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._makers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def hooks(self) -> list[Hook]:
        function = f"{_FUNCTIONS}.polymorphic_function:Function"
        return [
            replace(f"{function}.__call__", self._calling),
            replace(f"{_FUNCTIONS}.concrete_function:ConcreteFunction.__call__", self._calling),
            observe(f"{function}.get_concrete_function", self._made_concrete),
            observe("tensorflow.python.eager.backprop:GradientTape.gradient", self._gradient),
            replace("tensorflow.python.saved_model.save:save_and_return_nodes", self._saving),
        ]

    def random_state(self) -> object:
        return self._draws

    def keep_random_state(self, block: contextlib.ExitStack) -> None:
        seeds = getattr(context.context(), "_rng", None)  # each eager operator takes one from it
        if seeds:
            block.callback(seeds.setstate, seeds.getstate())

    def owns(self, value: object) -> bool:
        return issubclass(type(value), tf.__internal__.EagerTensor | tf.Variable)

    def is_weight(self, tensor: Any) -> bool:
        return isinstance(tensor, tf.Variable) and bool(tensor.trainable)

    def keep(self, tensor: Any) -> Callable[[], object]:
        if not isinstance(tensor, tf.Variable):
            return tuple
        return functools.partial(tensor.assign, tensor.numpy())

    def is_autocasting(self) -> bool:
        keras = sys.modules.get("keras")
        return bool(keras and "16" in keras.mixed_precision.global_policy().name)

    def _calling(self, original: Callable[..., Any]) -> Callable[..., Any]:
        watcher, thread = self._watcher, self._watcher.thread

        @functools.wraps(original)
        def call(called: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, called, *args, **kwargs)
            function = self._makers.get(called, called)
            if not (tf.executing_eagerly() and _is_users(function)):
                return run()
            if called is not function:
                if (bound := _with_constants(called, function, args, kwargs)) is None:
                    return run()
                args, kwargs = bound.args, bound.kwargs
            if thread.is_eager:
                return self._eagerly(function, called, args, kwargs)
            if thread.is_inside or tf.config.functions_run_eagerly():
                return run()
            written = _written(function)
            made = Call(_ENGINE, _site(written), written, args, kwargs)
            return watcher.call(made, lambda: self._eagerly(function, called, args, kwargs), run)

        vars(call)["autograph_info__"] = None  # AutoGraph calls it as it is
        return call

    def _eagerly(self, function: Any, called: Any, args: Any, kwargs: Any) -> Any:
        """As `--eager` does, but for one call, and with a graph's conversions to tensors."""
        bound = function_type_utils.canonicalize_function_inputs(
            args, kwargs, function._function_type, function._default_values, function._is_pure
        )
        args, kwargs = _tensors((bound.args, bound.kwargs), np.ndarray | np.generic)
        if called is function and not function.input_signature:
            specs = tf.nest.map_structure(_spec, (args, kwargs))
            key = repr([_key(each) for each in tf.nest.flatten(specs)])
            self._untraced.setdefault(function, {})[key] = specs
        with self._counting_draws():
            result = _written(function)(*args, **kwargs)
        return _tensors(result, np.ndarray | np.generic | int | float | str | tf.Variable)

    @contextlib.contextmanager
    def _counting_draws(self) -> Iterator[None]:
        def count(kind: Any, *_: object, **__: object) -> None:
            self._draws += bool(_RANDOM.search(tf.compat.as_str(kind)))

        op_callbacks.add_op_callback(count)
        try:
            yield
        finally:
            op_callbacks.remove_op_callback(count)

    def _made_concrete(self, function: Any, /, *_: object, **__: object) -> Watch:
        outcome = yield
        if outcome.error is None:
            self._makers[outcome.result] = function

    def _gradient(self, tape: Any, target: Any, sources: Any, *rest: Any, **named: Any) -> Watch:
        """A tape doesn't say which calls it saw, so its gradients count for the last."""
        watcher = self._watcher
        if watcher.thread.is_inside or not watcher.last_call or not tf.executing_eagerly():
            return
        outcome = yield
        if outcome.error is None:
            seeds = rest[0] if rest else named.get("output_gradients")
            given = watcher.reach({"target": (target, seeds)}, whole=True).values
            pairs = zip(tf.nest.flatten(sources), tf.nest.flatten(outcome.result), strict=False)
            gradients = {
                f"sources[{index}]": _dense(gradient, source)
                for index, (source, gradient) in enumerate(pairs)
            }
            watcher.note_gradients(watcher.last_call, given, gradients)

    def _saving(self, original: Callable[..., Any]) -> Callable[..., Any]:
        watcher = self._watcher

        @functools.wraps(original)
        def save(
            obj: Any, export_dir: Any, signatures: Any = None, *rest: Any, **named: Any
        ) -> Any:
            with watcher.inside(is_eager=False):
                self._trace_for_saving(obj)
                result = original(obj, export_dir, signatures, *rest, **named)
            if watcher.side == COMPILED and tf.executing_eagerly():
                find = functools.partial(self._exports, obj, export_dir, signatures)
                exports.check(watcher, _ENGINE, Site(type(obj).__name__), find)
            return result

        return save

    def _trace_for_saving(self, model: Any) -> None:
        """A SavedModel holds the traces of earlier calls, which eager calls don't leave."""
        for part in tf.train.TrackableView(model).descendants() if self._untraced else ():
            for function in _functions(part).values():
                for args, kwargs in self._untraced.pop(function, {}).values():
                    function.get_concrete_function(*args, **kwargs)

    def _exports(self, model: Any, path: Any, signatures: Any) -> Iterator[Export]:
        loaded, done = tf.saved_model.load(path), []
        for name, function in _functions(model).items():
            restored = getattr(loaded, name, None)
            for concrete in getattr(restored, "concrete_functions", ()):
                done.append(function)
                yield _export(function, concrete.structured_input_signature, loaded, name)
        if signatures is not None and not isinstance(signatures, Mapping):
            signatures = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures}
        for key, given in (signatures or {}).items():
            function = self._makers.get(given, given)
            if _is_users(function) and not any(function is each for each in done):
                concrete = given.get_concrete_function() if given is function else given
                specs = concrete.structured_input_signature
                yield _export(function, specs, loaded, key, concrete._arg_keywords)


def _is_users(function: Any) -> bool:
    """Whether it has Python of its own. A loaded function has none."""
    if not isinstance(function, tf.types.experimental.PolymorphicFunction):
        return False
    code = code_of(_written(function))
    return not (code and code.co_filename.startswith(_OWN_FILES))


def _written(function: Any) -> Any:
    """The Python function, or the method, which TensorFlow binds to a weak stand-in."""
    written = function._python_function
    inner: Any = getattr(written, "__original_wrapped__", None)
    if hasattr(stand_in := getattr(inner, "__self__", None), "weakrefself_target__"):
        return MethodType(inner.__func__, stand_in.target)  # type: ignore[union-attr]
    return written


def _site(written: Any) -> Site:
    """Keras's own steps and methods are named after the class of their model."""
    if is_keras(written) and (site := model_site(written, caller())):
        return site
    site = definition(written)
    if site.defined or not isinstance(written, MethodType):
        return site
    return site._replace(function=f"{name_of(written.__self__)}.{written.__name__}")


def _with_constants(concrete: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """A concrete function's arguments, with those that it holds. None if they are given flat."""
    traced_args, traced_kwargs = concrete.structured_input_signature
    with suppress(TypeError):
        bound = function._function_type.bind(*traced_args, **traced_kwargs)
        given = function._function_type.bind_partial(*args, **kwargs).arguments
        bound.arguments.update(given)
        is_spec = [isinstance(each, tf.TypeSpec) for each in tf.nest.flatten(bound.arguments)]
        if not any(is_spec) and all(map(tf.is_tensor, tf.nest.flatten(given))):
            return bound
    return None


def _functions(model: Any) -> dict[str, Any]:
    kind = tf.types.experimental.PolymorphicFunction
    if isinstance(model, kind):
        return {"__call__": model}
    names = [
        name for name in dir(model) if isinstance(inspect.getattr_static(model, name, 0), kind)
    ]
    return {name: getattr(model, name) for name in names}


def _tensors(structure: Any, kinds: Any) -> Any:
    def tensor(value: Any) -> Any:
        return tf.convert_to_tensor(value) if isinstance(value, kinds) else value

    has_any = any(isinstance(value, kinds) for value in tf.nest.flatten(structure))
    return tf.nest.map_structure(tensor, structure) if has_any else structure


def _spec(value: Any) -> Any:
    return tf.TensorSpec(value.shape, value.dtype) if isinstance(value, tf.Tensor) else value


def _key(spec: Any) -> object:
    return spec if isinstance(spec, tf.TensorSpec | int | float | str) else id(spec)


def _dense(gradient: Any, source: Any) -> Any:
    """A graph may give zeros where eager code gives None."""
    return tf.zeros_like(source) if gradient is None else tf.convert_to_tensor(gradient)


def _export(function: Any, signature: Any, loaded: Any, name: str, keywords: Any = None) -> Export:
    """`keywords` are those of a serving signature, which takes flat inputs and gives a dict."""
    flat = tf.nest.flatten(signature)
    specs = [each for each in flat if isinstance(each, tf.TensorSpec)]
    shapes = [[None] if spec.shape.rank is None else spec.shape.as_list() for spec in specs]

    def inputs(trial: Trial) -> list[Any]:
        arrays = exports.made_up(shapes, [spec.dtype.name for spec in specs], trial)
        return [
            tf.as_string(array) if spec.dtype == tf.string else tf.cast(array, spec.dtype)
            for array, spec in zip(arrays, specs, strict=True)
        ]

    def run(callee: Any, tensors: list[Any]) -> Any:
        rest = iter(tensors)
        filled = [next(rest) if isinstance(each, tf.TensorSpec) else each for each in flat]
        args, kwargs = tf.nest.pack_sequence_as(signature, filled)
        return callee(*args, **kwargs)

    def eager(tensors: list[Any]) -> Any:
        result = run(function, tensors)
        if keywords is None or isinstance(result, Mapping):
            return result
        if hasattr(result, "_asdict"):
            return result._asdict()
        items = result if isinstance(result, list | tuple) else [result]
        return {f"output_{index}": item for index, item in enumerate(items)}

    def exported(tensors: list[Any]) -> Any:
        if keywords is None:
            return run(getattr(loaded, name), tensors)
        named = zip(map(tf.compat.as_str, keywords), tensors, strict=True)
        return loaded.signatures[name](**dict(named))

    written = _written(function)
    axes = exports.axes_of(shapes)
    return Export(_ENGINE, _site(written), written, axes, inputs, eager, exported)
