"""Paddle's default mode in a process of its own: attaching, and whole models."""

import json

import pytest
from support import named, python, read_log

pytestmark = pytest.mark.engine

MODELS = """
    import json
    import paddle
    from paddle.vision.models import mobilenet_v2, resnet18

    paddle.seed(0)
    image, tokens = paddle.rand([2, 3, 32, 32]), paddle.rand([1, 3, 16])
    outputs = []
    for model, inputs in (
        (paddle.nn.Transformer(16, 2, 1, 1, 32), [tokens, tokens]),
        (resnet18(), [image]),
        (mobilenet_v2(), [image]),
    ):
        model.eval()
        outputs.append(paddle.jit.to_static(model)(*inputs).tolist())
    print(json.dumps(outputs))
"""


def test_paddles_models_give_equal_outputs_and_say_what_compiled(tmp_path):
    watched = python(MODELS, run=["-v", "2", "--sink", "jsonl:log.jsonl"])
    assert json.loads(watched.stdout) == json.loads(python(MODELS).stdout)
    records = read_log("log.jsonl")
    assert [
        (record["code.function.name"], record["d2s.reason.kind"])
        for record in named(records, "conversion.fallback")
    ] == [
        ("Transformer.forward", "nothing_captured"),  # in the very call that imported SOT
        ("ResNet.forward", "framework_api"),
        ("Sequential.forward", "graph_too_small"),
        ("MobileNetV2.forward", "framework_api"),
    ]
    assert len(named(records, "graph.captured")) == 5
    assert len(records) < 30
    assert {record["code.file.path"] for record in records} == {str(tmp_path / "program.py")}


def test_only_the_users_frames_are_translated():
    program = """
        import paddle
        from d2s_logging import translator

        @paddle.jit.to_static
        def inner(x):
            return x + 1

        def outer(x):
            with paddle.no_grad():  # so these are called, not inlined
                translator.log(1, "step %d", 1)
                return inner(x)

        paddle.jit.to_static(outer)(paddle.ones([3]))
        from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
        print(OpcodeExecutorCache().translate_count)
    """
    done = python(program, run=["-v", "2"])
    assert "step 1" in done.stderr
    assert done.stdout.strip() == "1"


def test_a_moved_hook_point_degrades_and_the_rest_works():
    program = """
        import paddle, d2s_logging
        from paddle.jit.sot.opcode_translator.executor.opcode_executor import OpcodeExecutor

        del OpcodeExecutor._break_graph_when_call
        d2s_logging.configure(verbosity=1, sinks="jsonl:log.jsonl")
        paddle.jit.to_static(lambda x: x if x.sum() > 0 else -x)(paddle.ones([3]))
    """
    python(program, _D2S_STRICT="")
    records = read_log("log.jsonl")
    [degraded] = named(records, "adapter.degraded")
    assert degraded["d2s.adapter.hook"].endswith("_break_graph_when_call")
    assert named(records, "graph.break")
