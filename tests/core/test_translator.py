"""`d2s_logging.translator` behaves as Paddle's `logging_utils` does."""

import ast
import inspect
import json

import gast
import pytest
from support import line_text, password

from d2s_logging import translator


def messages(records):
    return [(record["level"], record["message"]) for record in records]


@pytest.mark.parametrize(("verbosity", "count"), [(-1, 1), (0, 2), (1, 3), (2, 4)])
def test_errors_always_warnings_from_0_and_logs_up_to_the_verbosity(records, verbosity, count):
    translator.set_verbosity(verbosity)
    translator.error("bad %s", "thing")
    translator.warn("odd %d%%", 5)
    translator.log(1, "100% plain")
    translator.log(2, "%(name)s", {"name": "detail"})
    expected = [
        ("ERROR", "bad thing"),
        ("WARNING", "odd 5%"),
        ("INFO", "(Level 1) 100% plain"),
        ("DEBUG", "(Level 2) detail"),
    ]
    assert messages(records) == expected[:count]
    assert line_text(records[0]) == 'translator.error("bad %s", "thing")'


def test_it_follows_the_environment_with_no_activation(monkeypatch, capsys):
    translator.log(1, "hidden")
    monkeypatch.setenv(translator.VERBOSITY_ENV_NAME, "1")
    translator.log(1, "shown")
    assert capsys.readouterr().err.split() == ["d2s", "info", "(Level", "1)", "shown"]


@pytest.mark.parametrize("module", [ast, gast])
def test_the_code_level_is_an_exact_match_for_either_kind_of_tree(records, module):
    translator.set_verbosity(-1)
    translator.set_code_level(2)
    for level in (1, 2, 3, translator.LOG_AllTransformer):
        translator.log_transformed_code(level, module.parse(f"y = x % {level}"), "Fold")
    assert [(r["d2s.pass.name"], r["d2s.code.text"]) for r in records] == [("Fold", "y = x % 2")]


def test_logs_and_code_echo_to_stdout_apart(capsys):
    def echoed(logs, code):
        translator.set_verbosity(1, also_to_stdout=logs)
        translator.set_code_level(1, also_to_stdout=code)
        translator.log(1, "words")
        translator.log_transformed_code(1, ast.parse("x % 2"), "Fold")
        out, err = capsys.readouterr()
        assert err.count("words") == err.count("x % 2") == 1
        return out

    assert echoed(False, False) == ""
    assert echoed(True, False).endswith("Dynamic-to-Static INFO: (Level 1) words\n")
    code = echoed(False, True)
    assert code.endswith(
        "After the level 1 ast transformer: 'Fold', the transformed code:\nx % 2\n"
    )
    assert "words" not in code


def test_arguments_that_do_not_fit_or_cannot_be_shown_cost_only_themselves(records):
    class Shy:
        def __repr__(self):
            raise RuntimeError

    translator.error("convert %s and %s", Shy(), "the rest")
    translator.error("no place for it", 7)
    assert "the rest" in records[0]["message"]
    assert records[1]["message"] == "no place for it [7]"


def test_a_disabled_call_formats_nothing(records):
    class Loud:
        def __str__(self):
            pytest.fail("it was formatted")

    translator.log(3, "%s", Loud())
    assert records == []


def test_exc_info_and_extra_become_redacted_fields(records):
    try:
        raise ValueError(f"password={password()}")
    except ValueError:
        translator.error("failed", exc_info=True, extra={"step": 3})
    assert (records[0]["exception.type"], records[0]["step"]) == ("ValueError", 3)
    assert password() not in json.dumps(records)


def test_the_singleton_has_the_modules_settings():
    logger = translator.TranslatorLogger()
    assert logger is translator.TranslatorLogger()
    logger.need_to_echo_code_to_stdout = True
    logger.verbosity_level, logger.transformed_code_level = 2, 4
    assert (translator.get_verbosity(), translator.get_code_level()) == (2, 4)
    assert (logger.need_to_echo_log_to_stdout, logger.need_to_echo_code_to_stdout) == (False, True)
    assert [logger.has_verbosity(level) for level in (1, 2, 3)] == [True, True, False]
    assert [logger.has_code_level(level) for level in (3, 4, 5)] == [False, True, False]


def test_a_level_or_tree_of_the_wrong_type_raises():
    translator.set_code_level(1)
    with pytest.raises(TypeError, match="not an integer"):
        translator.log("1", "text")
    with pytest.raises(TypeError, match="ast_node"):
        translator.log_transformed_code(1, "x = 1", "Fold")


@pytest.mark.engine
def test_it_has_every_name_and_parameter_of_paddles_module():
    from paddle.jit.dy2static import logging_utils as theirs

    def public(owner):
        return {name: value for name, value in vars(owner).items() if not name.startswith("_")}

    names = public(theirs)
    del names["synchronized"]  # a helper of its own, which locks nothing
    for name, value in names.items():
        if isinstance(value, int | str):
            assert getattr(translator, name) == value
        elif inspect.isfunction(value) and value.__module__ == theirs.__name__:
            ours = inspect.signature(getattr(translator, name))
            assert list(ours.parameters) == list(inspect.signature(value).parameters)
    assert public(theirs.TranslatorLogger).keys() <= set(dir(translator.TranslatorLogger))
