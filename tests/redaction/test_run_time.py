"""Run-time strings go where they are values, and graphs stay readable."""

import pytest

from d2s_logging._model.fields import Key
from d2s_logging._redaction import Mode, Policy, RunTimeKey, redact_fields

SOURCE = (
    "def head(x, table, kind):\n    return sigmoid(x) if kind == 'sigmoid' else table['mask']\n"
)


def redacted(key, text, hidden=(), mode=Mode.SECRETS, **options):
    policy = Policy(mode, **options)
    policy.memory.run_time.add_source(SOURCE)
    return redact_fields({key: text, Key.CODE_LANGUAGE: "graph"}, policy, hidden)[key]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (Key.CODE, "def forward(self):\n    sigmoid = torch.sigmoid(l_x_);  return (sigmoid,)"),
        (Key.CODE, "# File: m.py:2 in forward, code: return f(x, 'sigmoid')"),
        (Key.CODE, '(%1) = "pd_op.sigmoid" (%0) {name:"fused_forward_0"}'),
        (Key.REASON_TEXT, "Net.forward calls forward_pre_hooks and forward(x) in forward.py"),
        (Key.REASON_TEXT, '  File "m.py", line 9, in forward\n    y = act("sigmoid")'),
        (Key.REASON_TEXT, "--> return sigmoid(x) if kind == 'sigmoid' else table['mask']"),
        (Key.REASON_TEXT, "len(kind) == 7  # if kind == 'sigmoid' else table  # m.py:2 in head"),
        (Key.LINE_TEXT, "y = act('sigmoid')"),
    ],
)
def test_a_common_word_stays_in_names_and_in_quoted_source(key, text):
    assert redacted(key, text, {"forward", "sigmoid"}) == text


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (Key.CODE, "# File: m.py:2 in f, code: y = act(kind)\ny = act(l_x_, '{}')"),
        (Key.EXCEPTION_MESSAGE, "{}"),
        (Key.EXCEPTION_MESSAGE, "no such kind: {}, or any like it"),
        (Key.EXCEPTION_STACK, '  File "<string>", line 1\nValueError: {}'),
        (Key.REASON_TEXT, "L['kind'] == '{}'"),
    ],
)
def test_it_is_masked_wherever_it_is_a_value(key, text):
    assert redacted(key, text.format("sigmoid"), {"sigmoid"}) == text.format("[REDACTED-value-1]")


def test_each_string_has_a_marker_of_its_own_in_every_field_and_record():
    policy, hidden = Policy(), {"mean", "it's"}
    change = {Key.CHANGE_BEFORE: "'mean'", Key.CHANGE_AFTER: '"it\'s"'}
    fields = redact_fields(change | {Key.REASON_TEXT: "kind == 'mean'"}, policy, hidden)
    first, second = "[REDACTED-value-1]", "[REDACTED-value-2]"
    assert [*fields.values()][:3] == [f"'{first}'", f'"{second}"', f"kind == '{first}'"]
    assert redact_fields(fields, policy, hidden) == fields
    assert redact_fields({Key.CHANGE_AFTER: "'mean'"}, policy)[Key.CHANGE_AFTER] == f"'{first}'"


@pytest.mark.parametrize("mode", [Mode.SECRETS, Mode.LITERALS])
@pytest.mark.parametrize(
    ("key", "name"),
    [("salary", "l_table_salary_"), ("Net Pay.2", "L_table_Net_Pay_2_"), ("salary", "salary_1")],
)
def test_a_key_goes_from_the_names_that_were_made_from_it(mode, key, name):
    graph = redacted(Key.CODE, f"y = torch.add(x, {name})", {RunTimeKey(key)}, mode)
    assert graph.startswith("y = torch.add(x, ")
    assert "salary" not in graph and "Pay" not in graph


def test_under_literals_a_generated_name_keeps_only_what_the_code_names():
    graph = "y = l_table_mask_ + G_table_7391826_ + l_x_ + l_self_modules_fc1_parameters_weight_"
    assert redacted(Key.CODE, graph, mode=Mode.LITERALS) == (
        "y = l_table_[REDACTED-value-1]_ + G_table_[REDACTED-value-2]_ + l_x_"
        " + l_self_modules_fc1_parameters_weight_"
    )
    assert redacted(Key.CODE, graph, {RunTimeKey("mask")}) == graph


@pytest.mark.parametrize(
    ("graph", "kept"),
    [
        (
            '(%1) = "pd_op.full" () {name:"w",value:7.5} : () -> tensor<-1x3xf32>',
            '(%1) = "pd_op.full" () {name:"[REDACTED]",value:...} : () -> tensor<-1x3xf32>',
        ),
        (
            '  %kwarg_acme, inc {}\n(%2) = "pd_op.add" (%kwarg_acme, inc, %kwarg_middle_3)',
            '  %kwarg_0 {}\n(%2) = "pd_op.add" (%kwarg_0, %kwarg_middle_3)',
        ),
        (
            'mul: "f32[s0, 3][3, 1]cpu" = f(x, 75, "f32[7]", {a: "walrus"})',
            'mul: "f32[s0, 3][3, 1]cpu" = f(x, ..., "[REDACTED]", {a: "[REDACTED]"})',
        ),
        ("%2 = Mul(%0, 75) -> float32[None, 3]", "%2 = Mul(%0, ...) -> float32[None, 3]"),
    ],
)
def test_under_literals_a_graph_keeps_its_operators_and_shapes(graph, kept):
    assert redacted(Key.CODE, graph, mode=Mode.LITERALS) == kept
    assert redacted(Key.CODE, kept, mode=Mode.LITERALS) == kept
