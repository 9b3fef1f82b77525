"""The filters that only the order of a case's activities decides, on arrays. They have SQL in `conditions.py` too."""

import numpy as np

from tracemill.analysis.process import filters as f
from tracemill.analysis.process.index.arrays import Cases, Flags, first_positions, is_any_of, span_positions


def tests_variants(spec: f.CaseFilter) -> bool:
    """Returns whether `passing_variants` can answer for a filter."""
    if isinstance(spec, f.AnyOf):
        return all(map(tests_variants, spec.any))
    if isinstance(spec, f.Succession):
        return not spec.reads_events
    return isinstance(spec, f.Has | f.Starts | f.Ends | f.Repeats | f.Variant)


def passing_variants(spec: f.CaseFilter, cases: Cases) -> Flags:
    return np.asarray(_unnegated(spec, cases) ^ spec.negate)


def _unnegated(spec: f.CaseFilter, cases: Cases) -> Flags:
    variants = cases.variants
    firsts, lengths = first_positions(variants.lengths), variants.lengths
    passes = np.zeros(len(lengths), np.bool_)

    def is_step(activities: tuple[str, ...]) -> Flags:
        return is_any_of(variants.names, activities).take(variants.steps)

    match spec:
        case f.AnyOf():
            for alternative in spec.any:
                passes |= passing_variants(alternative, cases)
        case f.Has():
            passes = np.logical_or.reduceat(is_step(spec.has), firsts)
        case f.Starts():
            passes = is_step(spec.starts)[firsts]
        case f.Ends():
            passes = is_step(spec.ends)[firsts + lengths - 1]
        case f.Repeats():
            found = cases.occurrences
            passes[found.variant[(found.count > 1) & is_any_of(variants.names, spec.repeats)[found.activity]]] = True
        case f.Variant():
            code = {name: number for number, name in enumerate(variants.names.to_pylist())}
            alike = np.flatnonzero(lengths == len(spec.variant))
            for position, name in enumerate(spec.variant):
                alike = alike[variants.steps[firsts[alike] + position] == code.get(name, len(code))]
            passes[alike] = True
        case f.Path(path=(earlier, later)):
            follows = np.roll(is_step(earlier), 1) & is_step(later)
            follows[firsts] = False
            passes = np.logical_or.reduceat(follows, firsts)
        case f.Follows(follows=(earlier, later)):
            passes = span_positions(is_step(earlier), is_step(later), lengths)[1] >= 0
        case _:
            raise TypeError(f"{type(spec).__name__} cannot be tested on variants")
    return passes
