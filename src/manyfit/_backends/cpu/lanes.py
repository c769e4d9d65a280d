"""A kernel's body as LLVM IR in which each lane is one element of a vector.

A value with a known stride across lanes is held as lane 0's scalar. Under a varying condition the code runs for all
lanes with a mask, and is jumped over when the mask is empty, so a mask always has a lane set.
"""

from collections.abc import Callable

from ... import _lang as lang
from ..._lang.analysis import needs_mask
from ..._lang.ir import BOOL, F32, I32, Block, Kernel, Node, Type
from .llvm_text import Function, literal, suffix, type_name, vector_literal

_LARGEST_SHUFFLED_STRIDE = 4
_ANY_CPU = lang.Target(is_cpu=True, max_lanes=64, shuffle_width=64, on_chip_bytes=0, units=1)


def function_of(kernel: Kernel) -> Function:
    """Its arguments are %a0, %a1, …, %group, %groups and %sized, the on-chip array that the launch sizes."""
    vectoriser = _Vectoriser(kernel)
    # Touch the frame at once. LLVM would set it up after an early exit, where its stack probe overwrites a live r11.
    vectoriser.code.do(f"store volatile i8 0, ptr {vectoriser.code.alloca('i8')}")
    vectoriser.block(kernel.body)
    return vectoriser.code


def _through_memory(function: Callable[..., lang.Value], type: Type, arity: int) -> None:
    operands, width = lang.buffer("operands", type), lang.Team().size
    operands[lang.lane()] = function(*(operands[lang.lane() + k * width] for k in range(arity)))


class _Vectoriser:
    def __init__(self, kernel: Kernel) -> None:
        self.code = Function()
        self.operands = ""  # where routines find theirs, and leave their result
        self.width = kernel.lanes
        self.strides = kernel.strides
        self.mask_type = type_name(BOOL, self.width)
        self.all_lanes = literal(True, BOOL, self.width)
        self.mask = self.all_lanes
        self.names = {node: f"%a{k}" for k, node in enumerate(kernel.arguments)}
        self.exits: list[str] = []  # the label after each open loop
        for array in kernel.arrays:
            length = (array.attr or 0) * (self.width if array.op == "private" else 1)
            self.names[array] = self.code.alloca(f"[{length} x {type_name(array.type)}]") if length else "%sized"

    def block(self, block: Block) -> None:
        for node in block.nodes:
            self.names[node] = getattr(self, f"_{node.op}", self._arithmetic)(node)

    # Values

    def _width(self, node: Node) -> int:
        return self.width if self.strides[node] is None else 0

    def _scalar(self, node: Node) -> str:
        if node.op == "const":
            return literal(node.attr, node.type)
        return {"lane": "0", "group": "%group", "groups": "%groups"}.get(node.op) or self.names[node]

    def _vector(self, node: Node) -> str:
        stride, element, vector = self.strides[node], type_name(node.type), type_name(node.type, self.width)
        if stride is None:
            return self.names[node]
        if node.op == "const":
            return literal(node.attr, node.type, self.width)
        first = self.code.let(f"insertelement {vector} poison, {element} {self._scalar(node)}, i32 0")
        same = self.code.let(f"shufflevector {vector} {first}, {vector} poison, <{self.width} x i32> zeroinitializer")
        if stride == 0:
            return same
        return self.code.let(f"add {vector} {same}, {vector_literal([k * stride for k in range(self.width)], element)}")

    def _value(self, node: Node, width: int) -> str:
        return self._vector(node) if width else self._scalar(node)

    def _typed_vector(self, node: Node) -> tuple[str, str]:
        return type_name(node.type, self.width), self._vector(node)

    def _arithmetic(self, node: Node) -> str:
        width = self._width(node)
        return self.code.arithmetic(node, [self._value(arg, width) for arg in node.args], width)

    def _call(self, node: Node) -> str:
        name, type = node.attr + "f" * (node.type == F32), type_name(node.type)
        if not self._width(node):
            return self.code.call(type, name, *((type, self._scalar(arg)) for arg in node.args))
        self.code.definitions.setdefault(name, f"declare {type} @{name}({', '.join([type] * len(node.args))})")
        step = f"%y = call {type} @{name}({', '.join(f'{type} %x{k}' for k in range(len(node.args)))})"
        args = [*map(self._typed_vector, node.args), (self.mask_type, self.mask)]
        return self.code.lane_by_lane(f"each_{name}", self.width, node.type, args, step)

    def _routine(self, node: Node) -> str:
        """Call the one copy of an elementary function. Idle lanes compute it too, which does no harm."""
        name, vector = f"{node.attr.__name__}_{suffix(node.type, self.width)}", type_name(node.type, self.width)
        if name not in self.code.definitions:
            code = function_of(lang.build(_through_memory, _ANY_CPU, self.width, node.attr, node.type, len(node.args)))
            self.code.definitions |= code.definitions
            self.code.definitions[name] = f"define internal void @{name}(ptr %a0) noinline #0 {{\n{code.body}\n}}"
        self.operands = self.operands or self.code.alloca(f"[{2 * self.width} x double]")
        for k, arg in enumerate(node.args):
            place = self.code.let(f"getelementptr {type_name(node.type)}, ptr {self.operands}, i32 {k * self.width}")
            self.code.do(f"store {vector} {self._vector(arg)}, ptr {place}, align {node.type.itemsize}")
        self.code.call("void", name, ("ptr", self.operands))
        return self.code.let(f"load {type_name(node.type, self._width(node))}, ptr {self.operands}, align 64")

    # Variables and control

    def _var(self, node: Node) -> str:
        width = self._width(node)
        place = self.code.alloca(type_name(node.type, width))
        self.code.do(f"store {type_name(node.type, width)} {self._value(node.args[0], width)}, ptr {place}")
        return place

    def _get(self, node: Node) -> str:
        return self.code.let(f"load {type_name(node.type, self._width(node))}, ptr {self.names[node.args[0]]}")

    def _set(self, node: Node) -> None:
        variable, width = node.args[0], self._width(node.args[0])
        type, value = type_name(variable.type, width), self._value(node.args[1], width)
        if needs_mask(node, self.strides):
            old = self.code.let(f"load {type}, ptr {self.names[variable]}")
            value = self.code.select(self.mask, value, old, variable.type, width)
        self.code.do(f"store {type} {value}, ptr {self.names[variable]}")

    def _some(self, mask: str) -> str:
        bits = self.code.let(f"bitcast {self.mask_type} {mask} to i{self.width}")
        return self.code.let(f"icmp ne i{self.width} {bits}, 0")

    def _enter_if(self, condition: Node, otherwise: str, weights: str = "") -> None:
        """Narrow the mask to `condition`, and jump to `otherwise` if no lane is left."""
        if self.strides[condition] == 0:
            taken = self._scalar(condition)
        else:
            none = literal(False, BOOL, self.width)
            self.mask = self.code.select(self.mask, self._vector(condition), none, BOOL, self.width)
            taken = self._some(self.mask)
        inside = self.code.fresh()
        self.code.do(f"br i1 {taken}, label %{inside}, label %{otherwise}{weights}")
        self.code.label(inside)

    def _if(self, node: Node) -> None:
        assert node.body is not None
        after, outer = self.code.fresh(), self.mask
        self._enter_if(node.args[0], after, ", !prof !0" if node.attr else "")
        self.block(node.body)
        self.code.do(f"br label %{after}")
        self.code.label(after)
        self.mask = outer

    def _loop(self, node: Node) -> None:
        assert node.body is not None
        top, after, outer = self.code.fresh(), self.code.fresh(), self.mask
        running = self.code.alloca(self.mask_type) if self.strides[node] != 0 else None
        self._continue(top, running)
        self.code.label(top)
        if running:
            self.mask = self.code.let(f"load {self.mask_type}, ptr {running}")
        self.exits.append(after)
        self.block(node.body)
        self.exits.pop()
        self._continue(top, running)
        self.code.label(after)
        self.mask = outer

    def _continue(self, top: str, running: str | None) -> None:
        if running:
            self.code.do(f"store {self.mask_type} {self.mask}, ptr {running}")
        self.code.do(f"br label %{top}")

    def _while(self, node: Node) -> None:
        self._enter_if(node.args[0], self.exits[-1])

    # Collectives. The lanes of a vector move in step, so a barrier is nothing.

    def _barrier(self, node: Node) -> None:
        return None

    def _any(self, node: Node) -> str:
        return self._some(self._vector(node.args[0]))

    def _uniform(self, node: Node) -> str:
        return self.code.let("extractelement {} {}, i32 0".format(*self._typed_vector(node.args[0])))

    def _shuffle(self, node: Node) -> str:
        if not self._width(node):
            return self._scalar(node.args[0])
        return self._pick(*self._typed_vector(node.args[0]), [k ^ node.attr for k in range(self.width)])

    def _pick(self, type: str, vector: str, places: list[int]) -> str:
        pattern = f"<{self.width} x i32> {vector_literal(places)}"
        return self.code.let(f"shufflevector {type} {vector}, {type} poison, {pattern}")

    # Memory. A private array is laid out with its lanes side by side.

    def _address(self, array: Node, index: Node, shift: int = 0) -> tuple[str, int | None]:
        """Lane 0's address and the stride in elements or, with None, an address for each lane."""
        element, stride = type_name(array.type), self.strides[index]
        row = f"[{self.width} x {element}]" if array.op == "private" else element
        base = self.code.let(f"getelementptr {element}, ptr {self.names[array]}, i32 {shift}")
        if stride is not None:
            place = self.code.let(f"getelementptr {row}, ptr {base}, {type_name(index.type)} {self._scalar(index)}")
            return place, stride * self.width + 1 if array.op == "private" else stride
        own = f", <{self.width} x i32> {vector_literal(list(range(self.width)))}" if array.op == "private" else ""
        return self.code.let(f"getelementptr {row}, ptr {base}, {' '.join(self._typed_vector(index))}{own}"), None

    def _addresses(self, array: Node, place: str, stride: int | None) -> tuple[str, str]:
        if stride is not None:
            steps = f"{type_name(I32, self.width)} {vector_literal([k * stride for k in range(self.width)])}"
            place = self.code.let(f"getelementptr {type_name(array.type)}, ptr {place}, {steps}")
        return f"<{self.width} x ptr>", place

    def _load(self, node: Node, shift: int = 0) -> str:
        array, size = node.args[0], node.type.itemsize
        place, stride = self._address(array, node.args[1], shift)
        element, vector, kind = type_name(node.type), type_name(node.type, self.width), suffix(node.type, self.width)
        unmasked = self.mask == self.all_lanes
        tail = ("i32", str(size)), (self.mask_type, self.mask), (vector, "zeroinitializer")
        if stride == 0:
            return self.code.let(f"load {'volatile ' * (node.attr == 'volatile')}{element}, ptr {place}, align {size}")
        if stride == 1 and (unmasked or array.op == "private"):
            return self.code.let(f"load {vector}, ptr {place}, align {size}")
        if stride == 1 and size >= 4:
            return self.code.call(vector, f"llvm.masked.load.{kind}.p0", ("ptr", place), *tail)
        if unmasked and stride is not None and 0 < stride <= _LARGEST_SHUFFLED_STRIDE:
            span = type_name(node.type, (self.width - 1) * stride + 1)
            whole = self.code.let(f"load {span}, ptr {place}, align {size}")
            return self._pick(span, whole, [k * stride for k in range(self.width)])
        places = self._addresses(array, place, stride)
        if unmasked:
            return self.code.call(vector, f"llvm.masked.gather.{kind}.v{self.width}p0", places, *tail)
        # Without the instruction, LLVM would spell a masked gather as a branch per lane at every use.
        step = f"%y = load {element}, ptr %x0"
        return self.code.lane_by_lane(f"gather_{kind}", self.width, node.type, [places, tail[1]], step)

    def _wide(self, node: Node) -> str:
        return " ".join(self._load(node, shift) for shift in range(node.attr))

    def _part(self, node: Node) -> str:
        return self.names[node.args[0]].split()[int(node.attr)]

    def _prefetch(self, node: Node) -> None:
        place, stride = self._address(node.args[0], node.args[1])
        if stride is not None:  # to be read, into the second-level cache, as data
            self.code.call("void", "llvm.prefetch.p0", ("ptr", place), ("i32", "0"), ("i32", "2"), ("i32", "1"))

    def _store(self, node: Node) -> None:
        array, index, value = node.args
        place, stride = self._address(array, index)
        element, size, kind = type_name(array.type), array.type.itemsize, suffix(array.type, self.width)
        if stride == 0 and self.strides[value] == 0:
            self.code.do(f"store {element} {self._scalar(value)}, ptr {place}, align {size}")
            return
        vector, mask = self._typed_vector(value), (self.mask_type, self.mask)
        unmasked, tail = self.mask == self.all_lanes, (("i32", str(size)), mask)
        if stride == 1 and (unmasked or size >= 4):
            self.code.call("void", f"llvm.masked.store.{kind}.p0", vector, ("ptr", place), *tail)
            return
        places = self._addresses(array, place, stride)
        if unmasked:
            self.code.call("void", f"llvm.masked.scatter.{kind}.v{self.width}p0", vector, places, *tail)
        else:
            step = f"store {element} %x0, ptr %x1"
            self.code.lane_by_lane(f"scatter_{kind}", self.width, None, [vector, places, mask], step)

    def _atomic_add(self, node: Node) -> str:
        array, index, value = node.args
        args = [self._typed_vector(value), self._addresses(array, *self._address(array, index))]
        step, mask = "%y = atomicrmw add ptr %x1, i32 %x0 monotonic", (self.mask_type, self.mask)
        return self.code.lane_by_lane("each_atomic_add", self.width, node.type, [*args, mask], step)
