"""Passes over a traced kernel: dead code, and which values differ between lanes."""

from .ir import COLLECTIVES, Block, KernelError, Node

Strides = dict[Node, int | None]
_EFFECTS = frozenset({"store", "atomic_add", "prefetch", "barrier", "while"})


def prune(body: Block) -> set[Node]:
    """Remove what no store depends on, and return the nodes that remain, leaves included."""
    assignments: dict[Node, list[Node]] = {}
    pending = []
    for node in body.walk():
        if node.op == "set":
            assignments.setdefault(node.args[0], []).append(node)
        elif node.op == "while" and node.attr == "pure":  # it is needed if its loop is
            assert node.block.owner is not None
            assignments[node.block.owner] = [node]
        elif node.op in _EFFECTS:
            pending.append(node)
    live: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += node.args
            pending += assignments.get(node, ())
            if node.block.owner is not None:
                pending.append(node.block.owner)
    _keep(body, live)
    return live


def _keep(block: Block, live: set[Node]) -> None:
    block.nodes = [node for node in block.nodes if node in live]
    for node in block.nodes:
        if node.body is not None:
            _keep(node.body, live)


def lane_strides(body: Block, leaves: list[Node]) -> Strides:
    """For each value, by how much it grows from one lane to the next.

    0 is a uniform value, None one that varies in no known way. An `if` or `loop` has its condition's stride.
    The CPU keeps every value with a stride in a scalar register and turns such addresses into vector loads.
    """
    strides: Strides = {leaf: {"lane": 1, "private": None}.get(leaf.op, 0) for leaf in leaves}
    nodes = list(body.walk())
    settled = False
    while not settled:
        settled = True
        for node in nodes:
            if strides.get(node, 0) is None:  # which is final
                continue
            subject, stride = _effect(node, strides)
            if strides.setdefault(subject, stride) not in (stride, None):
                strides[subject] = None
                settled = False
    for node in nodes:
        if node.op in COLLECTIVES and diverges(node.block, body, strides):
            raise KernelError(f"{node.op} stands under a condition that may differ between the lanes of a group")
    return strides


def diverges(block: Block, outer: Block, strides: Strides) -> bool:
    """Whether only some of the lanes that run `outer` may run `block`, which lies inside it."""
    while block is not outer:
        assert block.owner is not None
        assert block.parent is not None
        if strides[block.owner] != 0:
            return True
        block = block.parent
    return False


def needs_mask(assignment: Node, strides: Strides) -> bool:
    """Whether a `set` must leave idle lanes alone. A loop's counter is never read by a lane that has left."""
    variable = assignment.args[0]
    return variable.attr != "counter" and diverges(assignment.block, variable.block, strides)


def _effect(node: Node, strides: Strides) -> tuple[Node, int | None]:
    if node.op == "set":
        return node.args[0], None if needs_mask(node, strides) else strides[node.args[1]]
    if node.op == "while":
        assert node.block.owner is not None
        return node.block.owner, strides[node.args[0]]
    return node, _stride(node, [strides[arg] for arg in node.args])


def _stride(node: Node, of: list[int | None]) -> int | None:
    if node.op in ("any", "uniform"):
        return 0
    known = [stride for stride in of if stride is not None]
    if node.op == "atomic_add" or len(known) < len(of):
        return None
    if node.op in ("var", "get") or not any(known):
        return known[0] if known else 0
    if node.type.kind == "i" and node.type.itemsize >= 4:  # signed arithmetic is taken not to overflow
        if node.op == "cast":
            return known[0]
        if node.op == "add":
            return known[0] + known[1]
        if node.op == "sub":
            return known[0] - known[1]
        if node.op == "mul" and node.args[1].op == "const":
            return known[0] * int(node.args[1].attr)
    return None
