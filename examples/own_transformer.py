"""Report the passes of your own `ast.NodeTransformer` pipeline. It needs no framework.

python examples/own_transformer.py
"""

import ast
import inspect

import d2s_logging


class FoldConstants(ast.NodeTransformer):
    def visit_BinOp(self, node):
        match self.generic_visit(node):
            case ast.BinOp(ast.Constant(left), ast.Mult(), ast.Constant(right)):
                return ast.Constant(left * right)
        return node


class DropAsserts(ast.NodeTransformer):
    def visit_Assert(self, node):
        return None


def optimise(function):
    with d2s_logging.conversion(function, engine="optimiser") as c:
        source = inspect.getsource(function)
        c.source(source)
        tree = ast.parse(source)
        for transformer in (FoldConstants(), DropAsserts()):
            tree = transformer.visit(tree)
            c.transformed(type(transformer).__name__, tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                c.skipped(ast.unparse(node.func), "builtin")
        names = {}
        exec(compile(ast.fix_missing_locations(tree), "<optimised>", "exec"), names)
        return names[function.__name__]


def seconds(days):
    assert days >= 0
    return round(days * (24 * 60 * 60))


d2s_logging.configure(verbosity=2, code_level="all")
print(optimise(seconds)(1.5))
