"""The behaviour of a model, as a Petri net with inhibitor and reset arcs."""

from collections.abc import Mapping
from dataclasses import dataclass

Tokens = Mapping[int, int]
"""How many tokens each place has. Places are numbers, and empty ones are left out."""


@dataclass(frozen=True)
class Transition:
    takes: Tokens
    gives: Tokens
    inhibitors: frozenset[int] = frozenset()
    """The places that must be empty."""
    resets: frozenset[int] = frozenset()
    """The places that it empties before it gives its tokens."""
    step: str = ""
    """The id of the element that an event can match by firing it."""
    path: tuple[str, ...] = ()
    """The ids of the nodes and flows that firing it passes."""

    def fired(self, tokens: Tokens) -> Tokens:
        left = {place: count - self.takes.get(place, 0) for place, count in tokens.items() if place not in self.resets}
        for place, count in self.gives.items():
            left[place] = left.get(place, 0) + count
        return {place: count for place, count in left.items() if count}


@dataclass(frozen=True)
class Net:
    transitions: tuple[Transition, ...]
    initial: Tokens
    finals: tuple[Tokens, ...]
    """A run is complete at any of these."""
