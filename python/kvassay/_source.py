"""Cuts a kernel, and all that it needs of its module, out of its file."""

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ._errors import Unsupported
from ._kernel import kernel
from ._op import op
from ._registry import Entry, home_of
from .testing import assert_conforms

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_NO_REGISTRATION = "lambda *op, **promises: lambda function: function"


class Source(NamedTuple):
    statements: str
    expression: str  # After the statements, this is the kernel's function.


def _is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] == "kvassay"


def _imported_module(statement: ast.Import | ast.ImportFrom) -> str:
    return getattr(statement, "module", None) or statement.names[0].name


def _root_name(node: ast.AST) -> str | None:
    """`a` of `a.b[0](c)`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _names_set_by(statement: ast.AST) -> Iterator[str | None]:
    """Those that it binds, or whose objects it may change."""
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
    elif isinstance(statement, _IMPORTS):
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
    """Rewrites a module so that it registers nothing, and can run from another file."""

    def __init__(self, module: ModuleType) -> None:
        self._namespace = vars(module)

    def _value_of(self, node: ast.AST) -> object:
        if isinstance(node, ast.Attribute):
            owner = self._value_of(node.value)
            is_ours = isinstance(owner, ModuleType) and _is_ours(owner.__name__)
            return getattr(owner, node.attr, None) if is_ours else None
        return self._namespace.get(node.id) if isinstance(node, ast.Name) else None

    def _calls(self, node: ast.AST, function: object) -> bool:
        return isinstance(node, ast.Call) and self._value_of(node.func) is function

    def _one_import_each(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        if isinstance(node, ast.Import):
            return [ast.Import([name]) for name in node.names]
        written = "." * node.level + (node.module or "")
        module = importlib.util.resolve_name(written, self._namespace["__package__"])
        names = node.names
        if module == "kvassay" and names[0].name == "*":
            names = [ast.alias(name) for name in sys.modules["kvassay"].__all__]
        return [ast.ImportFrom(module, [name], 0) for name in names]

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _IMPORTS):
            return self._one_import_each(node)
        if isinstance(node, ast.Name) and node.id == "__file__":
            return ast.Constant(self._namespace["__file__"])
        if self._value_of(node) is Unsupported:
            return ast.Name("NotImplementedError", ast.Load())
        if isinstance(node, ast.Expr) and self._calls(node.value, assert_conforms):
            return ast.Pass()
        if isinstance(node, ast.Call) and self._calls(node.func, kernel) and node.args:
            return self.visit(node.args[0])
        if isinstance(node, ast.Call) and self._calls(node, kernel):
            return ast.parse("lambda function: function", mode="eval").body
        if isinstance(node, ast.Attribute) and self._value_of(node) is kernel:
            return ast.parse(_NO_REGISTRATION, mode="eval").body
        if isinstance(node, _DEFINITIONS):
            node.decorator_list = [
                each
                for each in node.decorator_list
                if not (self._calls(each, kernel) or self._calls(each, op))
            ]
        return self.generic_visit(node)


def _has_effects(statement: ast.stmt) -> bool:
    """Whether running it might do more than bind names."""
    if isinstance(statement, _IMPORTS):
        return not _is_ours(_imported_module(statement))
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return bool(statement.decorator_list)
    return any(
        isinstance(node, (ast.Call, *_IMPORTS))
        or (isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store))
        for node in ast.walk(statement)
    )


def _cut(module: ModuleType, expression: str, *, keeps_effects: bool = False) -> Source:
    """The module's statements that `expression` needs, and if asked, all that have effects."""
    original = ast.parse(inspect.getsource(module))
    used_anywhere = _names_used_by(original)
    body = [
        each
        for each in _WithoutKvassay(module).visit(original).body
        if not (isinstance(each, ast.If) and "__main__" in ast.unparse(each.test))
        and not (isinstance(each, ast.ImportFrom) and each.module == "__future__")
    ]
    needed = _names_used_by(ast.parse(expression))

    def is_wanted(statement: ast.stmt) -> bool:
        names = set(_names_set_by(statement))
        # An import whose name is never used is there for what importing does. So is `import *`.
        is_only_for_effects = isinstance(statement, _IMPORTS) and used_anywhere.isdisjoint(names)
        is_search_path = isinstance(statement, ast.Expr) and "sys.path" in ast.unparse(statement)
        if keeps_effects or is_only_for_effects or is_search_path:
            return _has_effects(statement) or not needed.isdisjoint(names)
        return not needed.isdisjoint(names)

    kept: list[ast.stmt] = []
    while len(kept) < len(wanted := [each for each in body if is_wanted(each)]):
        kept = wanted
        needed = needed.union(*map(_names_used_by, kept))
    lines = (ast.unparse(each) + ("" if isinstance(each, _IMPORTS) else "\n") for each in kept)
    return Source("\n".join(lines).rstrip(), expression)


def _smallest(entry: Entry) -> Source:
    """Starts from the kernel's function where that is simply another module's."""
    function: Any = entry.kernel.function if entry.function is entry.kernel else None
    keywords = function.keywords if isinstance(function, functools.partial) else {}
    is_plain = all(isinstance(each, (str, int, float, type(None))) for each in keywords.values())
    if keywords and is_plain and not function.args:
        function = function.func
    home = inspect.getmodule(function) if inspect.isfunction(function) else None
    name = getattr(function, "__name__", "")
    if home is None or home is entry.module or vars(home).get(name) is not function:
        # The plug-in may only have imported the kernel from the module that registered it.
        origin = home_of(entry.function) or entry
        return _cut(origin.module, origin.path)
    if _is_ours(home.__name__):
        source = _cut(home, name)
    else:
        source = Source(f"from {home.__name__} import {name}", name)
    if not keywords:
        return source
    partial = f"functools.partial({name}, **{keywords!r})"
    return Source(f"import functools\n{source.statements}", partial)


def _holds_installed_packages(folder: Path) -> bool:
    """Python finds those by itself, and a reader has them in another folder."""
    searched = [*site.getsitepackages(), site.getusersitepackages()]
    if any(folder.glob("*.dist-info")):  # As after `pip install --target`.
        searched += os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return any(Path(each).resolve() == folder.resolve() for each in searched if each)


def _is_imported_from(folder: Path, name: str) -> bool:
    """A log or a folder of cases may have the name of a package that lies elsewhere."""
    spec = importlib.machinery.PathFinder.find_spec(name, [str(folder), *sys.path])
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(Path(each).parent == folder for each in places if each)


def with_search_path(source: Source, plugin: ModuleType) -> Source:
    """Lets the statements import the modules that lie beside the plug-in, and are not installed."""
    depth = plugin.__name__.count(".") + hasattr(plugin, "__path__")
    folder = Path(inspect.getfile(plugin)).parents[depth]
    imported = {
        _imported_module(node).partition(".")[0]
        for node in ast.walk(ast.parse(source.statements))
        if isinstance(node, _IMPORTS)
    } - {"kvassay"}
    if _holds_installed_packages(folder) or not any(
        _is_imported_from(folder, name) for name in imported
    ):
        return source
    statements = f"import sys\nsys.path.insert(0, {str(folder)!r})\n\n{source.statements}"
    return source._replace(statements=statements)


def sources_of(entry: Entry, plugin: ModuleType) -> list[Source]:
    """Ways for a script to get at a kernel, from the one that holds least to the surest."""
    sources = []
    with contextlib.suppress(OSError):  # A module need not come with its source.
        sources.append(_smallest(entry))
        sources.append(_cut(entry.module, entry.path, keeps_effects=True))
    imports = [f"from {entry.module.__name__} import {entry.root}"]
    if entry.module is not plugin:
        imports.insert(0, f"import {plugin.__name__}")
    sources.append(Source("\n".join(imports), entry.path))
    return [with_search_path(each, plugin) for each in dict.fromkeys(sources)]
