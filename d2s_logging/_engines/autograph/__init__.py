"""AutoGraph, in TensorFlow and in its stand-alone copy, malt; and `tf.function`'s traces.

`converted_call` itself is never wrapped: generated code holds its own reference to it, and the
user's code runs below it. The functions that it consults tell what it decided.
"""

from d2s_logging._engines.autograph import calls, failures, rewrites
from d2s_logging._engines.kit.hooks import Hook


def hooks(trigger: str) -> list[Hook]:
    root = "malt" if trigger == "malt" else "tensorflow.python.autograph"
    shared = [*rewrites.hooks(root), *calls.Calls(root).hooks(), *failures.hooks(root)]
    if trigger == "malt":
        return shared
    from d2s_logging._engines.autograph import traces

    return [*shared, *traces.hooks()]
