"""What stands in for Python 3.11's features gives the same answers."""

from d2s_logging._compat import _enclosing


class Outer:
    class Inner:
        @staticmethod
        def method():
            """
            class Quoted is no class
            """
            if True:

                def nested():
                    pass

            return nested


def test_the_source_gives_the_name_that_python_does():
    for function in (Outer.Inner.method, Outer.Inner.method()):
        code = function.__code__
        assert _enclosing(__file__, code.co_firstlineno, 0) + code.co_name == function.__qualname__
