"""A mixture of Gaussians with given parameters: its likelihoods, labels and weighted moments."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.exact import Sums, digit_bits, digit_units
from dkmeans.algorithms.measure import Labeller, checked_costs
from dkmeans.algorithms.runs import InRuns
from dkmeans.algorithms.sample import NO_WEIGHTS, Problem
from dkmeans.algorithms.space import Space
from dkmeans.algorithms.survey import refuse_faults
from dkmeans.blocks import Block, Memo
from dkmeans.kernels import gaussians as kernels
from dkmeans.kernels.arrays import Array, Floats, Ints, Longs, aligned, padded, round_up
from dkmeans.kernels.gaussians import DIAGONAL, FULL, RUN, TIED, WIDE
from dkmeans.kernels.rows import as_rows
from dkmeans.kernels.target import LANES, TILE

FORMS = {"full": FULL, "tied": TIED, "diag": DIAGONAL, "spherical": DIAGONAL}
USUAL_DIGITS = 4
_MOST_DIGITS = 10
_NO_SHARES = np.zeros((0, 0))


class Gaussians(Labeller):
    """`roots` are the precisions' upper Cholesky factors: one, or one for each component. For a
    diagonal form, they have each component's diagonal."""

    takes_sparse = False

    def __init__(
        self, means: Floats, space: Space, form: int, weights: Floats, roots: Floats
    ) -> None:
        super().__init__(means, space)
        self.form, self.weights, self.roots = form, weights, roots

    @cached_property
    def prepared(self) -> kernels.Mixture:
        means, roots, (k, n_columns) = self.centers, self.roots, self.centers.shape
        diagonals = roots if self.form == DIAGONAL else roots.diagonal(axis1=1, axis2=2)
        with np.errstate(divide="ignore"):
            offsets = np.log(self.weights) + np.log(np.where(diagonals > 0, diagonals, 1)).sum(
                axis=1
            )
        offsets -= n_columns * math.log(2 * math.pi) / 2
        places, scales = means - self.space.origin[:n_columns], np.ones((k, n_columns))
        whiteners = np.zeros(
            (len(roots) * (self.form != DIAGONAL), n_columns, round_up(n_columns, 4))
        )
        if self.form == DIAGONAL:
            scales[:] = roots
        else:
            whiteners[:, :, :n_columns] = roots
        if self.form == TIED:
            places = np.einsum("kj,ji->ki", places, roots[0])
        in_fours = whiteners.reshape(*whiteners.shape[:2], -(-n_columns // 4), 4).transpose(
            0, 2, 1, 3
        )
        return kernels.Mixture(
            self.form, padded(means), offsets, places.copy(), scales, in_fours.copy(),
            self.space.origin, padded(np.ones(n_columns)),
        )  # fmt: skip

    def work(self, for_moments: bool) -> kernels.Work:
        k, n_columns = self.centers.shape
        gaps = (RUN * for_moments, round_up(n_columns, LANES))
        return kernels.Work(
            aligned((RUN // WIDE, n_columns, WIDE), np.float64),
            aligned((-(-n_columns // 4), 4, WIDE), np.float64),
            aligned((k, RUN), np.float64),
            aligned((RUN,), np.float64),
            np.zeros(RUN, np.int32),
            np.zeros(RUN + TILE, np.uint32),
            aligned(gaps, np.float64),
            aligned(gaps, np.float64),
        )

    def _score(self, block: Block, labels: Ints, likelihoods: Floats, shares: Floats) -> None:
        refuse_faults(block)
        rows, work = as_rows(block.rows), self.work(False)
        kernels.score_rows(rows, self.prepared, work, labels, likelihoods, shares)
        checked_costs(likelihoods, block._replace(weights=NO_WEIGHTS))

    def fill(self, block: Block, out: Ints) -> None:
        self._score(block, out, np.empty(len(out)), _NO_SHARES)

    def fill_likelihoods(self, block: Block, out: Floats) -> None:
        self._score(block, np.empty(len(out), np.int32), out, _NO_SHARES)

    def fill_shares(self, block: Block, out: Floats) -> None:
        self._score(block, np.empty(len(out), np.int32), np.empty(len(out)), out)

    def measure(self, block: Block, kept: Array | None = None) -> dict[str, Array]:
        labels, likelihoods = np.empty(len(block.rows), np.int32), np.empty(len(block.rows))
        self._score(block, labels, likelihoods, _NO_SHARES)
        return {"labels": labels, "cost": -likelihoods}


class Moments(NamedTuple):
    """Sums over rows, each weighted by a component's share of it, about that component's mean."""

    likelihood: float
    weights: Floats
    gaps: Floats
    squares: Floats  # Diagonals; or matrices, of which a tied form has just their sum.


class _Totals(NamedTuple):
    firsts: Longs
    products: Longs
    likelihood: Sums


def moments_shapes(form: int, k: int, n_columns: int, n_digits: int) -> list[tuple[int, ...]]:
    line = -(-n_columns // LANES), n_digits, LANES
    return [(k, 3, *line), ({DIAGONAL: 0, TIED: 1, FULL: k}[form], n_columns, *line)]


@dataclass(frozen=True)
class _Summing:
    gaussians: Gaussians
    form: int
    is_hard: bool
    scale: float
    units: Floats
    weight_scale: float

    def chunk(self, block: Block, so_far: _Totals | None, memo: Memo | None) -> _Totals:
        gaussians = self.gaussians
        if so_far is None:
            shapes = moments_shapes(
                self.form, len(gaussians.centers), block.rows.shape[1], len(self.units)
            )
            so_far = _Totals(
                aligned(shapes[0], np.int64), aligned(shapes[1], np.int64), Sums.zeros(1)
            )
        moments = kernels.Moments(
            self.form, self.is_hard, self.scale, self.units.copy(), *so_far[:2]
        )
        likelihoods, work = np.empty(-(-len(block.rows) // RUN)), gaussians.work(True)
        rows, weights = as_rows(block.rows), block.weights * self.weight_scale
        kernels.add_moments(rows, weights, gaussians.prepared, work, moments, likelihoods)
        so_far.likelihood.add(checked_costs(likelihoods, block._replace(weights=NO_WEIGHTS)))
        return so_far

    def combine(self, first: _Totals, second: _Totals) -> _Totals:
        likelihood = first.likelihood.plus(second.likelihood)
        return _Totals(first.firsts + second.firsts, first.products + second.products, likelihood)


def moments_of(problem: Problem, gaussians: Gaussians, form: int, is_hard: bool = False) -> Moments:
    """One pass. If it `is_hard`, each row goes wholly to its likeliest component."""
    ledger, n_rows, means = problem.ledger, problem.rows.n_rows, gaussians.centers
    n_columns, values = means.shape[1], ledger.values
    extents = np.maximum(means.max(axis=0), values.highs) - np.minimum(
        means.min(axis=0), values.lows
    )
    shift = max(math.frexp(extents.max())[1], -500)
    # Scaled gaps are below 1. The digits reach down past the square of the data's finest step.
    top, bits = RUN.bit_length() + 1, digit_bits(n_rows // RUN + 1)
    bottom = min(2 * (values.bottom - shift), top - 3 * bits)
    units = np.ldexp(1.0, digit_units(top, bottom, bits)[:_MOST_DIGITS])
    stage = _Summing(gaussians, form, is_hard, 2.0**-shift, units, ledger.weight_scale)
    totals = problem.rows.fold(InRuns(stage, RUN, n_rows)).partial
    assert totals is not None

    def as_floats(digits: Longs) -> Floats:
        summed = sum(digits[..., place, :] * units[place] for place in reversed(range(len(units))))
        return np.reshape(summed, (*digits.shape[:2], digits.shape[2] * LANES))[..., :n_columns]

    firsts, products = as_floats(totals.firsts), np.ldexp(as_floats(totals.products), 2 * shift)
    gaps, squares = np.ldexp(firsts[:, 1], shift), np.ldexp(firsts[:, 2], 2 * shift)
    if form == TIED:  # The kernel multiplies by rows, where it should by their gaps.
        products -= np.einsum("ki,kj->ij", gaps, means - ledger.space.origin[:n_columns])
    if form != DIAGONAL:
        squares = np.tril(products) + np.tril(products, -1).transpose(0, 2, 1)
    return Moments(float(totals.likelihood.exact(0)), firsts[:, 0, 0], gaps, squares)
