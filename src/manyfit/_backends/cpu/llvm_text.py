"""LLVM's spelling of types, constants and arithmetic, for scalars (`width` 0) and vectors alike."""

import struct

from ..._lang.ir import BOOL, Node, Type

_BINARY = {  # float, signed, unsigned
    "add": ("fadd", "add nsw", "add"),
    "sub": ("fsub", "sub nsw", "sub"),
    "mul": ("fmul", "mul nsw", "mul"),
    "div": ("fdiv", "", ""),
    "quotient": ("", "sdiv", "udiv"),
    "remainder": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {"abs": "fabs", "mad": "fmuladd", "popcount": "ctpop"}
_INTRINSICS |= {name: name for name in ("copysign", "floor", "fma", "rint", "sqrt")}


def type_name(type: Type, width: int = 0) -> str:
    if type.kind == "f":
        name = "float" if type.itemsize == 4 else "double"
    else:
        name = "i1" if type == BOOL else f"i{8 * type.itemsize}"
    return f"<{width} x {name}>" if width else name


def suffix(type: Type, width: int) -> str:
    """How the names of intrinsics spell a type."""
    return f"{f'v{width}' if width else ''}{'f' if type.kind == 'f' else 'i'}{8 * type.itemsize}"


def literal(number: float, type: Type, width: int = 0) -> str:
    if type.kind == "f":
        text = "0x" + struct.pack(">d", number).hex().upper()
    else:
        text = str(bool(number)).lower() if type == BOOL else str(int(number))
    return f"splat ({type_name(type)} {text})" if width else text


def vector_literal(numbers: list[int], type: str = "i32") -> str:
    return "<" + ", ".join(f"{type} {number}" for number in numbers) + ">"


class Function:
    """The text of a function's body, and of what the module must define for it."""

    def __init__(self) -> None:
        self.allocas: list[str] = []
        self.lines: list[str] = []
        self.definitions: dict[str, str] = {}
        self._count = 0

    @property
    def body(self) -> str:
        return "\n".join([*self.allocas, *self.lines, "  ret void"])

    def fresh(self) -> str:
        self._count += 1
        return f"t{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def alloca(self, what: str) -> str:
        name = f"%{self.fresh()}"
        self.allocas.append(f"  {name} = alloca {what}, align 64")
        return name

    def call(self, result: str, name: str, *args: tuple[str, str]) -> str:
        """Call an intrinsic or a C function, declaring it on the way; `args` are (type, value) pairs."""
        self.definitions.setdefault(name, f"declare {result} @{name}({', '.join(type for type, _ in args)})")
        instruction = f"call {result} @{name}({', '.join(f'{type} {value}' for type, value in args)})"
        if result != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def arithmetic(self, node: Node, args: list[str], width: int) -> str:
        op, type = node.op, node.args[-1].type
        name = type_name(type, width)
        if op in ("quotient", "remainder") and node.args[1].op != "const":  # an idle lane's zero would trap
            is_zero = self.let(f"icmp eq {name} {args[1]}, zeroinitializer")
            args[1] = self.select(is_zero, literal(1, type, width), args[1], type, width)
        if op in _BINARY:
            instruction = _BINARY[op][{"f": 0, "i": 1}.get(type.kind, 2)]
            return self.let(f"{instruction} {name} {args[0]}, {args[1]}")
        if op in _INTRINSICS:
            return self.call(name, f"llvm.{_INTRINSICS[op]}.{suffix(type, width)}", *((name, arg) for arg in args))
        if op in ("reciprocal", "rsqrt"):
            divisor = self.call(name, f"llvm.sqrt.{suffix(type, width)}", (name, args[0])) if op == "rsqrt" else args[0]
            return self.let(f"fdiv {name} {literal(1, type, width)}, {divisor}")
        if op == "select":
            return self.select(args[0], args[1], args[2], type, width)
        if op == "cast":
            return self._cast(args[0], type, node.type, width)
        if op == "bitcast":
            return self.let(f"bitcast {name} {args[0]} to {type_name(node.type, width)}")
        if op == "mulhi":
            return self._multiply_high(args, type, width)
        if op == "neg":
            return self.let(f"fneg {name} {args[0]}")
        assert op == "copy", op
        return args[0]

    def select(self, condition: str, a: str, b: str, type: Type, width: int) -> str:
        name = type_name(type, width)
        return self.let(f"select {type_name(BOOL, width)} {condition}, {name} {a}, {name} {b}")

    def _cast(self, value: str, source: Type, to: Type, width: int) -> str:
        before, after = type_name(source, width), type_name(to, width)
        if before == after:
            return value
        if source.kind == "f" and to.kind == "f":
            how = "fpext" if to.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            how = "fptosi" if to.kind == "i" else "fptoui"
            return self.let(f"freeze {after} {self.let(f'{how} {before} {value} to {after}')}")
        elif to.kind == "f":
            how = "sitofp" if source.kind == "i" else "uitofp"
        else:
            how = "trunc" if to.itemsize < source.itemsize else "sext" if source.kind == "i" else "zext"
        return self.let(f"{how} {before} {value} to {after}")

    def _multiply_high(self, args: list[str], type: Type, width: int) -> str:
        bits, name = 8 * type.itemsize, type_name(type, width)
        double = f"<{width} x i{2 * bits}>" if width else f"i{2 * bits}"
        a, b = (self.let(f"zext {name} {arg} to {double}") for arg in args)
        product = self.let(f"mul {double} {a}, {b}")
        high = self.let(f"lshr {double} {product}, {f'splat (i{2 * bits} {bits})' if width else bits}")
        return self.let(f"trunc {double} {high} to {name}")

    def lane_by_lane(self, name: str, width: int, result: Type | None, args: list[tuple[str, str]], step: str) -> str:
        """Call a helper that runs `step` once for each set bit of its last argument, a mask.

        `args` are typed values. In `step`, %x0, %x1, … are this lane's share of them and %y is its result.
        """
        returned = type_name(result, width) if result is not None else "void"
        if name not in self.definitions:
            self.definitions[name] = _lane_helper(name, width, result, [type for type, _ in args], step)
        return self.call(returned, name, *args)


def _lane_helper(name: str, width: int, result: Type | None, types: list[str], step: str) -> str:
    entry, each = [], []
    for k, type in enumerate(types[:-1]):
        if type.startswith("<"):
            element = type[1:-1].split(" x ")[1]
            entry += [f"%m{k} = alloca {type}", f"store {type} %a{k}, ptr %m{k}"]
            each += [f"%p{k} = getelementptr {element}, ptr %m{k}, i64 %lane", f"%x{k} = load {element}, ptr %p{k}"]
        else:
            each.append(f"%x{k} = freeze {type} %a{k}")
    each.append(step)
    returned, end = "void", ["ret void"]
    if result is not None:
        returned, element = type_name(result, width), type_name(result)
        entry += [f"%out = alloca {returned}", f"store {returned} zeroinitializer, ptr %out"]
        each += [f"%to = getelementptr {element}, ptr %out, i64 %lane", f"store {element} %y, ptr %to"]
        end = [f"%all = load {returned}, ptr %out", f"ret {returned} %all"]
    parameters = ", ".join(f"{type} %a{k}" for k, type in enumerate(types))
    return "\n".join(
        [
            f"define internal {returned} @{name}({parameters}) noinline #0 {{",
            "entry:",
            *entry,
            f"%packed = bitcast {types[-1]} %a{len(types) - 1} to i{width}",
            f"%first = {'bitcast' if width == 64 else 'zext'} i{width} %packed to i64",
            "br label %each",
            "each:",
            "%left = phi i64 [%first, %entry], [%rest, %each]",
            "%lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)",
            *each,
            "%lower = sub i64 %left, 1",
            "%rest = and i64 %left, %lower",
            "%more = icmp ne i64 %rest, 0",
            "br i1 %more, label %each, label %end",
            "end:",
            *end,
            "}",
        ]
    )
