"""Cuts a kernel, and all that it needs of its module, out of its file."""

import ast
import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._kernel import Kernel, Unsupported, kernel

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _root_name(node: ast.AST) -> str | None:
    """`a` of `a.b[0](c)`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _names_set_by(statement: ast.AST) -> Iterator[str | None]:
    """Those that it binds, or whose objects it may change."""
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (each.asname or each.name.partition(".")[0] for each in statement.names)
    elif isinstance(getattr(statement, "ctx", None), ast.Store):
        yield _root_name(statement)
    elif isinstance(statement, ast.Expr):
        if isinstance(statement.value, ast.Call) and isinstance(
            statement.value.func, ast.Attribute
        ):
            yield _root_name(statement.value)
    else:
        for child in ast.iter_child_nodes(statement):
            yield from _names_set_by(child)


def _names_used_by(node: ast.AST) -> set[str]:
    used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    if isinstance(node, ast.FunctionDef):
        used -= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    return used


class _WithoutKvassay(ast.NodeTransformer):
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def _value_of(self, node: ast.AST) -> object:
        if isinstance(node, ast.Attribute):
            owner = self._value_of(node.value)
            return getattr(owner, node.attr, None) if owner is sys.modules["kvassay"] else None
        return self._namespace.get(node.id) if isinstance(node, ast.Name) else None

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.ImportFrom) and node.level:
            relative = "." * node.level + (node.module or "")
            node.module = importlib.util.resolve_name(relative, self._namespace["__package__"])
            node.level = 0
        if self._value_of(node) is Unsupported:
            return ast.Name("NotImplementedError", ast.Load())
        if isinstance(node, ast.FunctionDef) and isinstance(self._namespace.get(node.name), Kernel):
            registers = [
                isinstance(each, ast.Call) and self._value_of(each.func) is kernel
                for each in node.decorator_list
            ]
            # Under another name, ours is still the outermost.
            del node.decorator_list[: registers.index(True) + 1 if any(registers) else 1]
        return self.generic_visit(node)


def _with_its_needs(function: Callable[..., Any]) -> tuple[str, str] | None:
    namespace = function.__globals__
    tree = _WithoutKvassay(namespace).visit(
        ast.parse(inspect.getsource(sys.modules[namespace["__name__"]]))
    )
    expression = function.__name__
    if expression == "<lambda>":
        line = function.__code__.co_firstlineno
        lambdas = [
            each for each in ast.walk(tree) if isinstance(each, ast.Lambda) and each.lineno == line
        ]
        if len(lambdas) != 1:
            return None
        expression = ast.unparse(lambdas[0])
    needed = _names_used_by(ast.parse(expression))

    def is_wanted(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            return False
        is_star = isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"
        return is_star or not needed.isdisjoint(_names_set_by(statement))

    kept: list[ast.stmt] = []
    while len(kept) < len(wanted := [each for each in tree.body if is_wanted(each)]):
        kept = wanted
        needed = needed.union(*map(_names_used_by, kept))
    return "\n\n".join(ast.unparse(each) for each in kept), expression


def _cut_out(registered: Kernel[..., Any]) -> tuple[str, str]:
    function: Any = registered.function
    keywords = function.keywords if isinstance(function, functools.partial) else {}
    is_plain = all(isinstance(each, (str, int, float, type(None))) for each in keywords.values())
    if keywords and is_plain and not function.args:
        function = function.func
    # Decorators are part of its source. A wrapper that was put on afterwards is not.
    inner = inspect.unwrap(function)
    bound = getattr(inner, "__globals__", {}).get(getattr(inner, "__name__", ""))
    if inner is not function:
        function = inner if bound is function or bound is registered else None

    found = None
    if inspect.isfunction(function) and "<locals>" not in function.__qualname__:
        if function.__globals__ is registered._home or function.__module__.startswith("kvassay."):
            found = _with_its_needs(function)
        elif function.__name__.isidentifier():
            found = f"from {function.__module__} import {function.__name__}", function.__name__
    if found is None:
        # A closure or an object exists only once its module has run.
        name = next((key for key, each in registered._home.items() if each is registered), "")
        return f"from {registered._home['__name__']} import {name}", name
    statements, expression = found
    if keywords:
        return (
            f"import functools\n\n{statements}",
            f"functools.partial({expression}, **{keywords!r})",
        )
    return statements, expression


def source_of(registered: Kernel[..., Any]) -> tuple[str, str]:
    """Statements, and an expression that is then the kernel's function."""
    statements, expression = _cut_out(registered)
    home = registered._home
    folder = Path(home["__file__"]).parents[home["__name__"].count(".")]
    imported = {
        name.partition(".")[0]
        for node in ast.walk(ast.parse(statements))
        if isinstance(node, (ast.Import, ast.ImportFrom))
        for name in [getattr(node, "module", None) or node.names[0].name]
    } - {"kvassay"}
    if any((folder / name).is_dir() or any(folder.glob(f"{name}.*")) for name in imported):
        statements = f"import sys\nsys.path.insert(0, {str(folder)!r})\n\n{statements}"
    return statements, expression
