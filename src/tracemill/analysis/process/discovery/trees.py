"""Process trees: models of nested blocks, which are sound whatever they hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Operator = Literal["sequence", "choice", "parallel", "loop"]


@dataclass(frozen=True)
class Block:
    """An operator over smaller trees. A loop runs its first child, and may go back through any of the others."""

    operator: Operator
    children: tuple["Tree", ...]


Tree = Block | str | None
"""A block, an activity, or None for doing nothing."""


def block(operator: Operator, children: Sequence[Tree]) -> Tree:
    """Returns a tree that behaves as the operator over the children does, without needless blocks."""
    if operator == "loop":
        body, *ways_back = children
        if isinstance(body, Block) and body.operator == "loop":
            body, *ways_back = (*body.children, *ways_back)
        return Block("loop", (body, *_flattened("choice", ways_back))) if ways_back else body
    match operator, _flattened(operator, children):
        case _, []:
            return None
        case _, [only]:
            return only
        case "choice", [Block("loop", (str(activity), None)), None]:
            return Block("loop", (None, activity))
        case _, several:
            return Block(operator, tuple(several))


def _flattened(operator: Operator, children: Sequence[Tree]) -> list[Tree]:
    """Unpacks children of the same operator. Doing nothing matters only in a choice, where it comes last."""
    unpacked = [
        inner
        for child in children
        for inner in (child.children if isinstance(child, Block) and child.operator == operator else [child])
    ]
    kept: list[Tree] = [child for child in unpacked if child is not None]
    return [*kept, None] if operator == "choice" and len(kept) < len(unpacked) else kept
