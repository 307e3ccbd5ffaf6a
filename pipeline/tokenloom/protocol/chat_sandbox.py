"""Read and render a chat template as transformers would, without its slow import."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from datetime import datetime
from types import FrameType
from typing import Any, NoReturn, cast

from jinja2 import TemplateError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

SECONDS = 2
"""Of processor time, for one short conversation. Real templates take a millisecond."""
_LARGEST_PRODUCT = 10**7


class TemplateTimeout(BaseException):
    """Not an `Exception`, so that it passes the code that shrugs off a template's own errors."""


@contextmanager
def time_limit(seconds: float = SECONDS) -> Iterator[None]:
    """Stop any template that this thread renders for longer, by us or by transformers."""
    deadline, before = time.thread_time() + seconds, sys.gettrace()

    def watch(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != "<template>":
            return None
        if time.thread_time() > deadline:
            raise TemplateTimeout(f"still running after {seconds:g} s")
        return watch

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(before)


class _Environment(ImmutableSandboxedEnvironment):
    """One product or power could take all the time and memory, between two looks at the clock."""

    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(each) if isinstance(each, Sized) else 1 for each in (left, right)]
        times = max((each for each in (left, right) if isinstance(each, int)), default=1)
        repeats = isinstance(left, Sized) or isinstance(right, Sized)
        if (repeats and max(sizes) * times > _LARGEST_PRODUCT) or (
            operator == "**" and right > 999
        ):
            raise TemplateTimeout(f"building a value without bound with {operator}")
        return super().call_binop(context, operator, left, right)


class SandboxedTemplate:
    """A compiled template. Raises `jinja2.TemplateSyntaxError` for one that doesn't compile."""

    def __init__(self, source: str, reply_marks: tuple[str, str] = ("", "")) -> None:
        """`reply_marks` are written around each `{% generation %}` block."""
        environment = _Environment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.extend(reply_marks=reply_marks)
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
        self._template = environment.from_string(source)
        self._tree = environment.parse(source)
        self.marks_replies = any(
            kind == "name" and value == "endgeneration"
            for _, kind, value in environment.lex(source)
        )

    def render(self, variables: Mapping[str, object]) -> str:
        """Raises `TemplateTimeout`, or whatever the template does."""
        with time_limit():
            return self._template.render(variables)

    def literals(self) -> list[str]:
        """The text and the string constants of every branch, comments left out."""
        texts = [node.data for node in self._tree.find_all(nodes.TemplateData)]
        constants = [node.value for node in self._tree.find_all(nodes.Const)]
        return texts + [constant for constant in constants if isinstance(constant, str)]

    def required_variables(self) -> set[str]:
        """The variables that the template reads without ever asking whether they are set."""
        asked_about = {node.name for node in self._conditions() if isinstance(node, nodes.Name)}
        return meta.find_undeclared_variables(self._tree) - asked_about

    def _conditions(self) -> Iterator[nodes.Node | None]:
        for node in self._tree.find_all(nodes.Node):
            match node:
                case nodes.If() | nodes.CondExpr():
                    yield node.test
                case nodes.Test() | nodes.Not() | nodes.Filter(name="default" | "d"):
                    yield node.node
                case nodes.Or():
                    yield node.left
                case nodes.And():
                    yield from (node.left, node.right)


class _GenerationTag(Extension):
    """Renders the body of `{% generation %}` in a scope of its own, between the reply marks."""

    tags = {"generation"}  # noqa: RUF012 (jinja2 declares it as an instance variable)

    def parse(self, parser: Parser) -> nodes.Node:
        line = parser.stream.expect("name:generation").lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        marks = cast(Any, self.environment).reply_marks
        before, after = ([nodes.Output([nodes.Const(mark)])] if mark else [] for mark in marks)
        return nodes.Scope([*before, *body, *after], lineno=line)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
