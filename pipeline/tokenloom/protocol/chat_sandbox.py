"""Read and render a chat template as transformers would, without its slow import."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class SandboxedTemplate:
    """A compiled template. Raises `jinja2.TemplateSyntaxError` for one that doesn't compile."""

    def __init__(self, source: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
        self.render = environment.from_string(source).render
        self._tree = environment.parse(source)
        self.marks_replies = any(
            kind == "name" and value == "endgeneration"
            for _, kind, value in environment.lex(source)
        )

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
    """Renders the body of `{% generation %}` in a scope of its own, and records no mask."""

    tags = {"generation"}  # noqa: RUF012 (jinja2 declares it as an instance variable)

    def parse(self, parser: Parser) -> nodes.Node:
        line = parser.stream.expect("name:generation").lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
