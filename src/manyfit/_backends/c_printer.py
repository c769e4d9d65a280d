"""A kernel's body as C. CUDA and OpenCL differ only in a table of spellings and in the signature round the body."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from .._lang.ir import BOOL, F32, Block, Kernel, Node, Type

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "quotient": "/", "remainder": "%", "and": "&", "or": "|",
    "xor": "^", "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_FUNCTIONS = {"abs": "fabs", "mad": "fma"}  # the others have their C names
_COMMON = {
    "cast": "({type}){0}",
    **dict.fromkeys(["copy", "get", "here", "uniform"], "{0}"),
    "load": "{0}[{1}]",
    "neg": "-{0}",
    "reciprocal": "1 / {0}",
    "select": "{0} ? {1} : {2}",
    "volatile": "{0}[{1}]",  # without a launch barrier, no group may wait for another
}


@dataclass(frozen=True)
class Dialect:
    """`spellings` maps an operation, or an operation and a dtype as in "exp.f4", to a format of its arguments."""

    types: Mapping[str, str]
    spellings: Mapping[str, str]
    float32_suffix: str

    def type_name(self, type: Type) -> str:
        return self.types[type.str[1:]]


def name_of(node: Node) -> str:
    return f"v{node.id}"


def body_text(kernel: Kernel, dialect: Dialect) -> list[str]:
    """The statements of the kernel. Arguments and on-chip arrays must be declared, as `name_of` calls them."""
    printer = _Printer(dialect)
    for array in kernel.arrays:
        if array.op == "private":
            printer.lines.append(f"  {dialect.type_name(array.type)} {name_of(array)}[{array.attr}];")
    printer.block(kernel.body, "  ")
    return printer.lines


class _Printer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.spellings = {**_COMMON, **dialect.spellings}
        self.lines: list[str] = []

    def block(self, block: Block, indent: str) -> None:
        for node in block.nodes:
            args = [self._operand(arg) for arg in node.args]
            if node.body is None:
                self.lines.append(f"{indent}{self._statement(node, args)};")
                continue
            if node.op == "loop":
                self.lines += [f"{indent}#pragma unroll {node.attr}", f"{indent}for (;;) {{"]
            else:
                self.lines.append(f"{indent}if ({args[0]}) {{")
            self.block(node.body, indent + "  ")
            self.lines.append(f"{indent}}}")

    def _statement(self, node: Node, args: list[str]) -> str:
        type = self.dialect.type_name(node.type)
        match node.op:
            case "var":
                return f"{type} {name_of(node)} = {args[0]}"
            case "set":
                return f"{args[0]} = {args[1]}"
            case "load" | "store" if node.attr == "volatile":
                place = self.spellings["volatile"].format(*args, type=self.dialect.type_name(node.args[0].type))
                return f"{place} = {args[2]}" if node.op == "store" else f"const {type} {name_of(node)} = {place}"
            case "store":
                return f"{args[0]}[{args[1]}] = {args[2]}"
            case "while":
                return f"if (!{args[0]}) break"
            case "barrier":
                return self.spellings["launch_barrier" if args else "barrier"].format(*args)
            case "mma":
                return self.spellings[f"mma.{node.attr}" if node.attr else "mma"].format(*args, name=name_of(node))
            case "wide":
                spelling = self.spellings[f"wide.{node.args[0].op}"]
                return spelling.format(*args, type=type, attr=node.attr, name=name_of(node))
        return f"const {type} {name_of(node)} = {self._expression(node, args)}"

    def _expression(self, node: Node, args: list[str]) -> str:
        if node.op in _OPERATORS:
            return f"{args[0]} {_OPERATORS[node.op]} {args[1]}"
        op = node.attr if node.op == "call" else node.op
        spelling = self.spellings.get(f"{op}.{node.type.str[1:]}") or self.spellings.get(op)
        if spelling is not None:
            return spelling.format(*args, type=self.dialect.type_name(node.type), attr=node.attr)
        return f"{_FUNCTIONS.get(op, op)}{self.dialect.float32_suffix * (node.type == F32)}({', '.join(args)})"

    def _operand(self, node: Node) -> str:
        if node.op in ("lane", "group", "groups"):
            return node.op
        if node.op != "const":
            return name_of(node)
        if node.type == BOOL:
            return "true" if node.attr else "false"
        type = self.dialect.type_name(node.type)
        if node.type.kind != "f":
            is_long = abs(node.attr) >= 2**31
            return f"(({type}){self.spellings['long'].format(node.attr % 2**64) if is_long else node.attr})"
        if math.isfinite(node.attr):
            return f"({node.attr.hex()}{'f' * (node.type == F32)})"
        return f"({'-' * (node.attr < 0)}({type}){self.spellings['nan' if math.isnan(node.attr) else 'infinity']})"
