"""Paddle's `to_static` in AST mode (`full_graph=True`), and what both of its modes share."""

from d2s_logging._engines.kit.hooks import Hook
from d2s_logging._engines.paddle_ast.calls import Callees
from d2s_logging._engines.paddle_ast.functions import Rewrites
from d2s_logging._engines.paddle_ast.logger import PaddleLogger
from d2s_logging._engines.paddle_ast.state import Running
from d2s_logging._engines.paddle_ast.traces import Traces
from d2s_logging._engines.paddle_common import exports, frozen
from d2s_logging._engines.paddle_common.runs import Runs
from d2s_logging._engines.paddle_common.sizes import Sizes


def hooks(trigger: str) -> list[Hook]:
    running = Running()
    return [
        *PaddleLogger(running).hooks(),
        *Traces(running).hooks(),
        *Rewrites(running).hooks(),
        *Callees(running).hooks(),
        *frozen.hooks(),
        *Runs().hooks(),
        *exports.hooks(),
        Sizes().hook(),
    ]
