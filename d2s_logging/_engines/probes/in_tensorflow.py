"""Probes on TensorFlow's tensors, and in its graphs."""

import re
from collections.abc import Callable
from typing import Any, Final

import tensorflow as tf
from tensorflow.python.ops import control_flow_util
from tensorflow.python.saved_model import save_context
from tensorflow.python.util import tf_stack

from d2s_logging._core.code import Site
from d2s_logging._engines.kit.places import frames, is_user_file
from d2s_logging._engines.probes import record
from d2s_logging._engines.probes.record import Probe, Reading, Refused

_NO_XLA: Final = "Set jit_compile=False while you probe, or use `d2s run --eager`."
_NO_VECTORS: Final = "Probe the map's result, or use tf.map_fn."


def unwatched(step: Callable[[], None]) -> None:
    """AutoGraph converts nothing below a function that it leaves alone."""
    step()


def owns(value: object) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable)


def read(tensor: Any) -> Reading:
    return Reading(tensor.numpy(), device=_device(tensor))


def is_tracing() -> bool:
    return not tf.executing_eagerly()


def locate(probe: Probe) -> tuple[Site, str]:
    """TensorFlow's own stack maps converted code back to its source."""
    for frame in reversed(list(tf_stack.extract_stack())):
        if is_user_file(frame.filename):
            return Site(frame.name, frame.filename, frame.lineno), "autograph"
    return Site(), "autograph"


def trace(value: Any, probe: Probe) -> Any:
    """Add a probe's operator to the graph, and give it."""
    if control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()):
        raise Refused("XLA can't call Python", _NO_XLA)
    if save_context.in_save_context():
        raise Refused("it is left out of the saved model", record.NOT_SAVED)
    if any("parallel_for" in frame.f_code.co_filename for frame in frames()):
        raise Refused("vectorized_map would run it for one row only", _NO_VECTORS)
    tensor = tf.convert_to_tensor(value)
    if not (tensor.dtype.is_numeric or tensor.dtype.is_bool) or tensor.dtype.is_quantized:
        raise Refused(f"its elements are of type {tensor.dtype.name}", record.NOT_NUMBERS)
    device = _device(tensor)

    def run(elements: Any) -> None:
        if record.is_live(probe):
            with record.trapped(probe):
                record.record(probe, Reading(elements, device=device))

    # XLA can be handed this graph later. Its error then quotes the name, as does a SavedModel's.
    name = re.sub(r"\W", "_", f"d2s probe {probe.keyless} remove it for XLA or saving", flags=re.A)
    if probe.grad and owns(value):
        await_gradient(value, probe.of_gradient())
    return tf.numpy_function(run, [tf.stop_gradient(tensor)], [], stateful=True, name=name)


def await_gradient(tensor: Any, probe: Probe) -> None:
    from d2s_logging._engines.probes import tensorflow_gradients

    tensorflow_gradients.await_gradient(tensor, probe)


def _device(tensor: Any) -> str | None:
    """A graph's tensor mostly has none until it runs, when Python sees only a copy."""
    spec = tf.DeviceSpec.from_string(tensor.device)
    kinds = {spec.device_type} - {None} or {d.device_type for d in tf.config.get_visible_devices()}
    if kinds == {"CPU"}:
        return "cpu"
    return f"{spec.device_type.lower()}:{spec.device_index or 0}" if spec.device_type else None
