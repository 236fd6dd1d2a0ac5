"""AutoGraph, in TensorFlow and in its stand-alone copy, malt; and `tf.function`'s traces.

`converted_call` itself is never wrapped: generated code holds its own reference to it, and the
user's code runs below it. The functions that it consults tell what it decided.
"""

from d2s_logging._engines._autograph import _calls, _failures, _rewrites
from d2s_logging._engines._hooks import Hook


def hooks(trigger: str) -> list[Hook]:
    root = "malt" if trigger == "malt" else "tensorflow.python.autograph"
    shared = [*_rewrites.hooks(root), *_calls.Calls(root).hooks(), *_failures.hooks(root)]
    if trigger == "malt":
        return shared
    from d2s_logging._engines._autograph import _traces

    return [*shared, *_traces.hooks()]
