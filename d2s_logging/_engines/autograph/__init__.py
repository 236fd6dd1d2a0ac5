"""AutoGraph, in TensorFlow and in its stand-alone copy, malt; and `tf.function`'s traces and runs.

`converted_call` itself is never wrapped: generated code holds its own reference to it, and the
user's code runs below it. The functions that it consults tell what it decided.
"""

from d2s_logging._engines.autograph.calls import Calls
from d2s_logging._engines.autograph.failures import Failures
from d2s_logging._engines.autograph.lines import Lines
from d2s_logging._engines.autograph.rewrites import Rewrites
from d2s_logging._engines.kit.hooks import Hook


def hooks(trigger: str) -> list[Hook]:
    root = "malt" if trigger == "malt" else "tensorflow.python.autograph"
    lines = Lines()
    rewrites, failures = Rewrites(root, lines), Failures(root, lines)
    shared = [*rewrites.hooks(), *Calls(root, lines, rewrites).hooks(), *failures.hooks()]
    if trigger == "malt":
        return shared
    from d2s_logging._engines.autograph import frozen
    from d2s_logging._engines.autograph.graphs import Graphs
    from d2s_logging._engines.autograph.runs import Runs
    from d2s_logging._engines.autograph.saving import Saves
    from d2s_logging._engines.autograph.traces import Traces

    graphs = Graphs()
    parts = (part(lines, failures, graphs) for part in (Traces, Runs, Saves))
    return [*shared, *frozen.hooks(root), *(hook for part in parts for hook in part.hooks())]
