"""A function's code, compiled again so that its loops, subscripts, calls and `in` go through the hooks of `running`.

    for i in range(n):                      def _manyfit_body(_manyfit_item):
        c[i] = e * c[i - 1]         →           nonlocal c, i
                                                i = _manyfit_item
                                                c = _manyfit.writable(c)
                                                c[i] = e * _manyfit.of(c)[i - 1]
                                                return 0
                                            _manyfit_signal = _manyfit.loop(_manyfit.called(range)(n), _manyfit_body)

File names and line numbers stay the user's.
"""

import ast
import copy
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from ...checking import quiet

HOOKS = "_manyfit"
GO_ON, BREAK, RETURN, ENDED = range(4)  # what a body returns; the last if a `while` finds its condition false

_ITEM, _BODY, _SIGNAL, _RESULT = (f"{HOOKS}_{name}" for name in ("item", "body", "signal", "result"))
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _own(nodes: Sequence[ast.AST], stops: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """Those and all in them, but for what is inside a scope of its own."""
    for node in nodes:
        yield node
        if not isinstance(node, stops):
            yield from _own(list(ast.iter_child_nodes(node)), stops)


def _assigned(body: Sequence[ast.AST]) -> set[str]:
    names = set()
    for node in _own(body, _SCOPES + _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
    return names - {_BODY, _SIGNAL}


def _filled(template: str, like: ast.AST, **parts: Any) -> list[Any]:
    """The template's statements at the place of `like`, with each capital name replaced by a node or by statements."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            found = self.visit(node.value)
            return found if isinstance(found, list) else ast.copy_location(ast.Expr(found), like)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    return Fill().visit(tree).body


def _expression(template: str, like: ast.AST, **parts: Any) -> ast.expr:
    return _filled(template, like, **parts)[0].value


class _Exits(ast.NodeTransformer):
    """Turns a body's ways out into returns of a signal. Its own loops are functions by now, or are left as they are."""

    def __init__(self) -> None:
        self.returns, self._depth = False, 0

    def visit(self, node: ast.AST) -> Any:
        is_loop = isinstance(node, ast.For | ast.While)
        self._depth += is_loop
        found = node if isinstance(node, _SCOPES) else super().visit(node)
        self._depth -= is_loop
        return found

    def visit_Break(self, node: ast.AST) -> Any:
        return node if self._depth else _filled(f"return {BREAK}", node)

    def visit_Continue(self, node: ast.AST) -> Any:
        return node if self._depth else _filled(f"return {GO_ON}", node)

    def visit_Return(self, node: ast.Return) -> Any:
        self.returns = True
        return _filled(f"{_RESULT} = VALUE\nreturn {RETURN}", node, VALUE=node.value or _expression("None", node))


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._locals: set[str] | None = None  # of the function that is being visited
        self._takes_loops = False

    def _in_scope(self, node: Any, names: set[str] | None, takes_loops: bool) -> Any:
        before, self._locals, self._takes_loops = (self._locals, self._takes_loops), names, takes_loops
        node.body = self.visit(node.body) if isinstance(node, ast.Lambda) else self._statements(node.body)
        self._locals, self._takes_loops = before
        return node

    def _statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        own = list(_own(node.body))
        names = _assigned(node.body) | {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        names -= {name for each in own if isinstance(each, ast.Global) for name in each.names}
        is_plain = not any(isinstance(each, ast.Yield | ast.YieldFrom | ast.Global) for each in own)
        return self._in_scope(node, names, is_plain and not any(getattr(each, "id", "") == "super" for each in own))

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return self._in_scope(node, set(), False)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        return self._in_scope(node, None, False)

    def visit_Call(self, node: ast.Call) -> Any:
        if node.args and isinstance(first := node.args[0], ast.GeneratorExp) and getattr(node.func, "id", "") != "next":
            node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        self.generic_visit(node)
        if self._locals is not None:
            node.func = _expression(f"{HOOKS}.called(FUNCTION)", node.func, FUNCTION=node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if self._locals is not None and isinstance(node.ctx, ast.Load):
            node.value = _expression(f"{HOOKS}.of(ARRAY)", node, ARRAY=node.value)
        return node

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if self._locals is None or len(node.ops) > 1 or not isinstance(node.ops[0], ast.In | ast.NotIn):
            return node
        template = f"{HOOKS}.is_in(ITEM, CONTAINER, {isinstance(node.ops[0], ast.NotIn)})"
        return _expression(template, node, ITEM=node.left, CONTAINER=node.comparators[0])

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        self.generic_visit(node)
        (loop, *others), is_bound = node.generators, any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
        if self._locals is None or others or loop.ifs or is_bound:
            return node
        items, loop.iter = loop.iter, _expression(f"[{_ITEM}]", node)
        return _expression(f"{HOOKS}.each(ITEMS, lambda {_ITEM}: ONE[0])", node, ITEMS=items, ONE=node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if self._locals is None:
            return node
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node))

    def visit_Assign(self, node: Any) -> Any:
        """A real array cannot take a stand-in, so the name gets one that can."""
        targets, names = _own(node.targets if isinstance(node, ast.Assign) else [node.target]), []
        for target in (each for each in targets if isinstance(getattr(each, "ctx", None), ast.Store)):
            base: Any = target
            while isinstance(base, ast.Subscript):
                base = base.value
            if isinstance(base, ast.Name) and (base is not target or isinstance(node, ast.AugAssign)):
                names += [base.id] * (base.id in (self._locals or ()))
        lines = "\n".join(f"{name} = {HOOKS}.writable({name})" for name in dict.fromkeys(names))
        return [*_filled(lines, node), self.generic_visit(node)]

    visit_AugAssign = visit_Assign

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        if not self._takes_loops:
            return node
        exits = _Exits()
        body = exits.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        if isinstance(node, ast.For):
            first, items = _filled(f"TARGET = {_ITEM}", node, TARGET=node.target), node.iter
        else:
            first, items = _filled(f"if not TEST: return {ENDED}", node, TEST=node.test), _expression("...", node)
        body = [each for each in first + body if not isinstance(each, ast.Nonlocal)]
        names = sorted(_assigned(body))
        template = f"""
if False: {" = ".join([*names, _SIGNAL])} = None
def {_BODY}({_ITEM}):
    {"nonlocal " + ", ".join(names) if names else "pass"}
    BODY
    return {GO_ON}
{_SIGNAL} = {HOOKS}.loop(ITEMS, {_BODY})
"""
        template += f"if {_SIGNAL} == {RETURN}: return {_RESULT}\n" * exits.returns
        template += f"if {_SIGNAL} == {GO_ON}: OTHERWISE\n" * bool(node.orelse)
        return _filled(template, node, BODY=body, ITEMS=items, OTHERWISE=node.orelse)

    visit_While = visit_For


def _codes(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def _outline(code: CodeType) -> tuple[Any, ...]:
    """What shows that a file has changed, and does not depend on what else was compiled with it."""
    constants = [_outline(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    return code.co_name, code.co_firstlineno, code.co_names, code.co_varnames, code.co_freevars, *constants


@functools.lru_cache(16)
def _parsed(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


@functools.lru_cache(256)
def _versions(text: str, file: str, number: int) -> dict[tuple[Any, ...], CodeType]:
    """The rewritten code of each function in one of a file's statements, by the outline of the original."""
    statement = _parsed(text)[number]
    trees = (ast.Module([each], []) for each in (statement, _Rewriter().visit(copy.deepcopy(statement))))
    modules = (compile(ast.fix_missing_locations(_flattened(tree)), file, "exec", dont_inherit=True) for tree in trees)
    old, new = (sorted((code for code in _codes(each) if _is_users(code)), key=_place) for each in modules)
    return dict(zip(map(_outline, old), new, strict=True)) if list(map(_place, old)) == list(map(_place, new)) else {}


def _flattened(tree: ast.Module) -> ast.Module:
    return ast.Module([each for part in tree.body for each in (part if isinstance(part, list) else [part])], [])


def _is_users(code: CodeType) -> bool:
    return _ITEM not in code.co_varnames[:1] and (not code.co_name.startswith("<") or code.co_name == "<lambda>")


def _place(code: CodeType) -> tuple[int, str]:
    return code.co_firstlineno, code.co_name


def rewritten(function: FunctionType) -> CodeType:
    """Its own code, if its source is gone or has changed."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    try:
        with quiet, warnings.catch_warnings(action="ignore"):
            ends = [statement.end_lineno or 0 for statement in _parsed(text)]
            number = next(k for k, end in enumerate(ends) if end >= code.co_firstlineno)
            new = _versions(text, code.co_filename, number).get(_outline(code), code)
    except (SyntaxError, StopIteration):
        return code
    return new if new.co_freevars == code.co_freevars else code
