# ruff: noqa: E501
"""Generates programs that carry a marked value along each route into a compiled function.

A mark names its route, so a leak says how it came. Marks are plain words and numbers, which the
heuristic has no reason to mask, and only the route `literal` has one written in the source.
"""

import re
import textwrap

# The parameters, the expression that reads the value `v`, and the statements that make a call.
ROUTES = {
    "positional": ("x, v", "v", "f(x, v)"),
    "keyword": ("x, *, v", "v", "f(x, v=v)"),
    "default": ("x, v=V", "v", "f(x)"),
    "starred": ("x, *rest", "rest[0]", "f(x, v)"),
    "item": ("x, items", "items[0][0]", "f(x, [(v, 1)])"),
    "dictvalue": ("x, table", "table['k'][0]", "f(x, {'k': [v]})"),
    "named": ("x, pair", "pair.left", "f(x, Pair(v, 1))"),
    "attribute": ("x, box", "box.held", "f(x, Box(v))"),
    "global": ("x", "HELD", "HELD = v; f(x)"),
    "closure": ("x", "cell[0]", "cell[0] = v; f(x)"),
    "literal": ("x", "LITERAL", "f(x)"),
}
KEY_ROUTES = {
    "dictkey": ("x, table", "table", "f(x, {v: x})"),
    "nestedkey": ("x, table", "table['k']", "f(x, {'k': {v: x}})"),
    "kwargsname": ("x, **table", "table", "f(x, **{str(v): x})"),
    "globalkey": ("x", "HELD", "HELD = {v: x}; f(x)"),
    "attributekey": ("x, box", "box.held", "f(x, Box({v: x}))"),
}
NUMBERED = ("positional", "item", "attribute", "global", "dictkey", "globalkey", "attributekey")
NAMES = [*ROUTES, *KEY_ROUTES, "probed", "element", "effect", "state", "exported"]
NAMES += ["message", "bound", "fatal"]

ENGINES = {
    "paddle.ast": """
        import functools, paddle as lib
        compiled, tensor = functools.partial(lib.jit.to_static, full_graph=True), lib.to_tensor
    """,
    "paddle.sot": """
        import functools, os, paddle as lib
        os.environ["MIN_GRAPH_SIZE"] = "0"
        compiled, tensor = functools.partial(lib.jit.to_static, full_graph=False), lib.to_tensor
    """,
    "torch.dynamo": """
        import torch as lib
        compiled, tensor = lib.compile(backend="eager", dynamic=False), lib.tensor
    """,
    "torch.export": """
        import torch as lib
        tensor = lib.tensor

        def compiled(function):
            class Model(lib.nn.Module):
                def forward(self, *args, **kwargs):
                    return function(*args, **kwargs)

            def export(*args, **kwargs):
                return lib.export.export(Model(), args, kwargs)

            return export
    """,
    "autograph": """
        import tensorflow as lib
        compiled, tensor = lib.function, lib.constant
    """,
}

START = """
import collections, contextlib, dataclasses, logging, random, sys, warnings
import d2s_logging, structlog

warnings.simplefilter("ignore")
Pair = collections.namedtuple("Pair", "left right")
HELD, cell = None, [None]

@dataclasses.dataclass(eq=False)
class Box:
    held: object

# Paddle files a trace's parameters under its program's id, and leaves them there if it fails. A
# later program at that address would get them, and crash. An error keeps its program alive.
errors = []

@contextlib.contextmanager
def errors_kept():
    try:
        yield
    except Exception as error:
        errors.append(error)

def word(route, turn=0):
    return "ze" + "bu" + route + "x" * turn

def number(index, turn=0):
    return int("73" + "91") * 100 + index + 50 * turn

handler = logging.FileHandler("handler.out")
handler.setFormatter(logging.Formatter("%(message)s"))
handler.addFilter(lambda record: setattr(record, "msg", repr(vars(record))) or True)
logging.getLogger("d2s").addHandler(handler)
logging.getLogger("d2s").propagate = False
structlog.configure(
    [structlog.contextvars.merge_contextvars, structlog.processors.JSONRenderer()],
    logger_factory=structlog.WriteLoggerFactory(open("structlog.out", "w")),
)
"""

# The value goes into the graph, then changes, and then ends in an error.
ROUTE = """
def make_{route}(V):
    def through_{route}({parameters}):
        '''{note}'''
        value = {read}  # {note}
        {use}
        if x.shape[0] == 4:
            raise ValueError(value)
        return kestrel
    return compiled(through_{route})

for mark in {marks}:
    f = make_{route}(mark(0))
    for turn, size in enumerate([3, 3, 4]):
        v, x = mark(min(turn, 1)), lib.ones([size])
        with errors_kept():
            {call}
"""
USE = "kestrel = x * (len(value) if isinstance(value, str) else value)"
USE_KEYS = """kestrel = x
        for key in value:
            kestrel = kestrel + value[key]"""

# The routes that need a program of their own, and the events that the others don't cause.
END = """
def through_probe(x, table):
    d2s_logging.probe(table, "table")
    return d2s_logging.probe(x + 1, "sum")

def through_element(x):
    if (x + secret)[0] > 0:
        x = x + secret
    return x + float(secret[0]) + x[int(secret[0])]

def through_effect(x, v):
    print(v, number({effect}), file=QUIET)
    logging.getLogger("model").debug("got %s", v)
    seen.append(v)
    return x * random.choice([number({effect})] * 2) + state.held + len(names[0]) + rates[word("state")]

secret, seen = tensor([float(number({element}))] * 3), []
state, names, rates = Box(number({state})), [word("state")], {{word("state"): number({state})}}
with errors_kept():
    compiled(through_probe)(secret, {{word("probed"): secret}})
with errors_kept():
    compiled(through_probe)(secret, {{number({probed}): secret}})
with errors_kept():
    compiled(through_element)(secret)
f = compiled(through_effect)
for turn in range(300):
    if turn == 2:
        state.held = rates[word("state")] = number({state}, 1)
        names[0] = word("state", 1)
    with errors_kept():
        f(secret, word("effect"))
    if turn == 3 and lib.__name__ == "torch":
        break

path = word("path") + "/model"
if lib.__name__ == "paddle":
    class Net(lib.nn.Layer):
        def __init__(self):
            super().__init__()
            self.fc = lib.nn.Linear(3, 3, lib.ParamAttr(name=word("parameter") + " and, more"))

        def forward(self, x, table):
            return lib.tanh(self.fc(x)).sum() + sum(table.values())

    compiled(net := Net())(lib.ones([2, 3]), {{word("exported"): secret}}).backward()
    specs = [lib.static.InputSpec([None, 3]), {{word("exported"): lib.static.InputSpec([3])}}]
    with errors_kept():
        lib.jit.save(net, path, specs)
elif lib.__name__ == "tensorflow":
    saved = lib.Module()
    saved.f = compiled(lambda table: {{word("exported", 1): lib.add(*[*table.values()] * 2, word("parameter"))}})
    signature = saved.f.get_concrete_function({{word("exported"): secret}})
    lib.saved_model.save(saved, path, signature)
else:
    class Net(lib.nn.Module):
        def forward(self, table, **more):
            return {{word("exported", 1): sum(table.values()) + sum(more.values())}}

    given = ({{word("exported"): secret, number({exported}): secret + 1}},), {{word("kwargsname"): secret + 2}}
    lib.export.save(lib.export.export(Net(), *given), word("path") + ".pt2")

with structlog.contextvars.bound_contextvars(user=word("bound"), batch=[number({bound})]):
    d2s_logging.translator.warn("got %s", word("message"), extra={{"id": number({message})}})
    d2s_logging.translator.error(KeyError(word("message"), number({message})))
raise RuntimeError(word("fatal"), number({fatal}))
"""

_MARK = re.compile(r"(?i)zebu([a-z]+?)x?(?![a-z])|(?<![\da-f.])7\.?391(\d\d)(?![\da-df])")


def program(engine, numbers=True):
    """A script that ends with an uncaught error. Each route carries a word, and maybe a number."""
    parts = [textwrap.dedent(ENGINES[engine]), START, "QUIET = open('printed.txt', 'w')"]
    for route, (parameters, read, call) in (ROUTES | KEY_ROUTES).items():
        marks = f"lambda turn: word({route!r}, turn)"
        if numbers and route in NUMBERED:
            marks += f", lambda turn: number({NAMES.index(route)}, turn)"
        note = "zebuliteral" if route == "literal" else "A note."
        parts.append(
            ROUTE.format(
                route=route,
                parameters=parameters,
                read=read.replace("LITERAL", "'zebuliteral'"),
                call=call,
                use=USE_KEYS if route in KEY_ROUTES else USE,
                marks="[lambda turn: 1]" if route == "literal" else f"[{marks}]",
                note=note,
            )
        )
    return "\n".join([*parts, END.format(**{name: NAMES.index(name) for name in NAMES})])


def leaks(text):
    """For each route and kind of mark in a text, the first place where it stands."""
    found = {}
    for mark in _MARK.finditer(text):
        route = f"{mark[1].lower()} word" if mark[1] else f"{NAMES[int(mark[2]) % 50]} number"
        found.setdefault(route, text[max(0, mark.start() - 150) : mark.end() + 60])
    return found
