"""`probe_layers`, on Paddle's and torch's models."""

import copy
import pickle

import pytest
from engines.probes.frameworks import X, only, taken
from support import line_text, named

from d2s_logging import probe_layers

pytestmark = pytest.mark.engine


def model_of(engine):
    nn = engine.nn
    base = nn.Module if engine.name == "torch.dynamo" else nn.Layer

    class Pair(base):
        def forward(self, x):
            return x * 2, {"mask": x > 0, "cache": None}

    class Model(base):
        def __init__(self):
            super().__init__()
            self.body, self.pair = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), Pair()

        def forward(self, x):
            return self.pair(self.body(x))[0]

    return Model()


LAYERS = ["body.0", "body.1", "body", "pair", "pair[1][mask]"]
with_layers = only("paddle.ast", "paddle.sot", "torch.dynamo")


@with_layers
@pytest.mark.parametrize("compiled", [False, True])
def test_probe_layers_records_each_sublayer_within_the_block_only(engine, records, compiled):
    model = engine.compile(model_of(engine)) if compiled else model_of(engine)
    for _ in range(2):
        with probe_layers(model):
            result = engine.run(model, X)
        lines = {line_text(one) for one in named(records, "tensor.probed")}
        assert lines == {"return self.pair(self.body(x))[0]"}
        assert taken(records) == LAYERS
    assert engine.run(model, X) == result
    assert taken(records) == []


@only("paddle.ast", "torch.dynamo")
def test_probe_layers_removes_its_hooks_after_an_error_and_keeps_the_users(engine, records):
    model = model_of(engine)
    post = "" if engine.name == "torch.dynamo" else "_post"
    getattr(model.pair, f"register_forward{post}_hook")(own := lambda *arguments: None)
    with pytest.raises(ZeroDivisionError), probe_layers(model):
        raise ZeroDivisionError
    hooks = [getattr(layer, f"_forward{post}_hooks") for layer in (model.body, model.pair)]
    assert [list(each.values()) for each in hooks] == [[], [own]]


@only("paddle.ast", "torch.dynamo")
def test_probe_layers_says_when_the_model_was_compiled_before_the_block(engine, records):
    model = engine.compile(model_of(engine))
    engine.run(model, X)
    with probe_layers(model):
        engine.run(model, X)
    (record,) = named(records, "adapter.degraded")
    assert "first call" in record["d2s.reason.hint"]


@only("paddle.ast", "torch.dynamo")
def test_a_copy_made_within_the_block_has_no_probes(engine, records):
    model = engine.nn.Sequential(engine.nn.Linear(3, 3))
    table = "_forward_hooks" if engine.name == "torch.dynamo" else "_forward_post_hooks"
    with probe_layers(model):
        best = copy.deepcopy(model)
        result = engine.run(best, X)
    assert taken(records) == []
    assert engine.run(model, X) == result
    assert not getattr(best[0], table)


@only("torch.dynamo")
def test_a_model_pickled_within_the_block_does_not_need_this_package(engine, records):
    model = engine.nn.Sequential(engine.nn.Linear(3, 3))
    with probe_layers(model):
        saved = pickle.dumps(model)
    assert b"d2s_logging" not in saved
    assert engine.run(pickle.loads(saved), X) == engine.run(model, X)
