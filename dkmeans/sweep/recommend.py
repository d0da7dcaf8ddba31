"""One k from the whole gap curve and the other criteria. docs/choosing-k.md gives the reasons."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.arrays import Floats, Longs

_STANDARD_ERRORS = 3
_LEAST_RISE = 0.15  # Of the gap, on a line. A split gains less, the more dimensions there are.


class Curves(NamedTuple):
    """A value for each k, from k=1."""

    ks: Longs
    gap: Floats
    se: Floats
    calinski_harabasz: Floats
    silhouette: Floats
    dimensions: float  # The box's variance, over that along its longest side.
    beyond: list[list[float]]  # Pairs of a k above the range and its gap, from one reference.

    def clear_rise(self, place: int) -> float:
        """The least difference from the gap there that is neither noise nor slight."""
        return max(_STANDARD_ERRORS * float(self.se[place]), _LEAST_RISE / self.dimensions)


class Verdict(NamedTuple):
    k: int
    reason: str
    may_lie_beyond: bool
    notes: list[str]


def recommend(curves: Curves, k_min: int) -> Verdict:
    ks, gap = curves.ks, curves.gap
    first = min(1, len(ks) - 1)  # Of the places with more than one cluster.
    peak = first + int(gap[first:].argmax())
    if np.isinf(gap[peak]):
        reason = f"k={ks[peak]} leaves no variance within clusters: it has every distinct row."
        return Verdict(int(ks[peak]), reason, False, [])

    rise = max(curves.clear_rise(0), curves.clear_rise(peak))
    far_k, far_gap = max(curves.beyond, key=lambda probe: probe[1], default=(0, -np.inf))
    is_higher_beyond = bool(far_gap > gap.max() + rise)
    if gap[peak] <= gap[0] + rise and not is_higher_beyond:
        reason = "There is no cluster structure: no k has a gap clearly above that of k=1"
        ending = "." if k_min == 1 else f", so k={k_min} is only the least that was allowed."
        note = (
            "To divide the rows all the same, give k yourself (-k, with another output path). Heavy"
            " tails can hide groups, which a log of such columns may show."
        )
        return Verdict(k_min, reason + ending, False, [note])

    place, reason = _vote(curves, first, peak, rise)
    notes = []
    if is_higher_beyond:
        notes.append(f"the gap is higher still at k={far_k}")
    elif place == len(ks) - 1:
        notes.append("the choice is at its end")
    notes = [f"The best k may lie beyond the range: {why}. Raise k_max (--k-max)." for why in notes]
    return Verdict(int(ks[place]), reason, bool(notes), notes)


def _vote(curves: Curves, first: int, peak: int, rise: float) -> tuple[int, str]:
    """The place that the three criteria support, and why."""
    ks, gap = curves.ks, curves.gap
    by_gap = first + int((gap[first:] >= gap[peak] - curves.se[peak]).argmax())
    votes = {"the gap": by_gap} | {
        name: first + int(np.nan_to_num(curve[first:], nan=-np.inf).argmax())
        for name, curve in (
            ("Calinski-Harabasz", curves.calinski_harabasz),
            ("the silhouette", curves.silhouette),
        )
    }
    middle = sorted(votes.values())[1]
    falls_after = peak < len(ks) - 1 and all(far < gap[peak] for _, far in curves.beyond)
    place = by_gap if falls_after and gap[by_gap] > gap[middle] + rise else middle

    backers = [name for name, vote in votes.items() if vote == place]
    others = " and ".join(f"{name} prefers {ks[at]}" for name, at in votes.items() if at != place)
    if len(backers) == 3:
        why = "the gap, Calinski-Harabasz and the silhouette all peak there"
    elif len(backers) == 2:
        why = f"{' and '.join(backers)} both peak there, while {others}"
    elif place == middle:
        why = f"{backers[0]} peaks there, between the others' choices ({others})"
    else:
        why = f"the gap has a clear peak there, though {others}"
    return place, f"k={ks[place]} is recommended: {why}."
