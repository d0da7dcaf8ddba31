"""The two register-blocked micro-kernels: transpose gathered rows, then score them.

A tile holds TILE rows across the lanes, one 32-bit word of each at a time. A word is a float32,
or two int16 values.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dkmeans.kernels.emit import I32, I64, Emitter, Vector, nothing, operation
from dkmeans.kernels.target import CENTERS_AT_ONCE, HAS_PAIR_DOT, TILE, WIDTH

WORDS_AT_ONCE = 4
_SHORT_WORDS = (2, 3, 4) if WIDTH == 16 else (2, 3)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(I32, WIDTH)
_REGISTERS = range(TILE // WIDTH)


def _transpose_fours(e: Emitter, vectors: list[Any]) -> list[Any]:
    """Transpose the 4 x 4 block that lies in each 128 bits of four registers."""

    def mix(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
        return e.shuffle(first, second, [at + i for at in range(0, WIDTH, 4) for i in pattern])

    a, b, c, d = vectors
    halves = [(0, WIDTH, 1, WIDTH + 1), (2, WIDTH + 2, 3, WIDTH + 3)]
    quarters = [(0, 1, WIDTH, WIDTH + 1), (2, 3, WIDTH + 2, WIDTH + 3)]
    return [
        mix(mix(a, b, half), mix(c, d, half), quarter) for half in halves for quarter in quarters
    ]


@operation(nothing)
def transpose(
    e: Emitter, words: Any, first: Any, stride: Any, used: Any, picks: Any, at: Any, tile: Any
) -> None:
    """Fill `tile[used, TILE]` from the rows `first + picks[at : at + TILE]` of `words`."""
    b = e.ir
    four = ir.VectorType(I32, WORDS_AT_ONCE)
    with cgutils.for_range_slice(b, I64(0), I64(TILE), I64(WIDTH)) as (lane, _):
        numbers = [b.zext(b.load(e.at(e.at(picks, b.add(at, lane)), i)), I64) for i in range(WIDTH)]
        rows = [e.at(words, b.mul(b.add(first, number), stride)) for number in numbers]
        with cgutils.for_range_slice(b, I64(0), used, I64(WORDS_AT_ONCE)) as (word, _):
            loaded = [
                e.join([e.load(e.at(row, word), four) for row in rows[i::4]]) for i in range(4)
            ]
            target = e.at(tile, b.add(b.mul(word, I64(TILE)), lane))
            for i, column in enumerate(_transpose_fours(e, loaded)):
                e.store(column, e.at(target, i * TILE))


class _Scorer:
    """Emits the scores |centre|^2 / 2 - row . centre, and keeps each row's lowest two.

    The centres come negated: float words by their sign, and int16 words by their step.
    """

    def __init__(
        self,
        e: Emitter,
        tile: Any,
        used: Any,
        row_steps: Any,
        centers: list[Any],
        upcoming: list[Any],
    ) -> None:
        self.e, self.tile, self.used = e, tile, used
        self.upcoming, self.n_fetched = upcoming, e.variable(I64(0))
        self.words, self.stride, self.steps, self.half_norms = centers
        self.row_steps = [
            e.shuffle(row_steps, row_steps, range(r * WIDTH, (r + 1) * WIDTH)) for r in _REGISTERS
        ]
        far = _FLOATS([float("inf")] * WIDTH)
        self.slot = e.variable(_INTS([0] * WIDTH))  # In every lane: cheaper than a broadcast each.
        self.kept = [[e.variable(v) for v in (far, far, _INTS([0] * WIDTH))] for _ in _REGISTERS]

    def sweep(self, first: Any, stop: Any, paired: bool) -> None:
        b = self.e.ir
        for size in CENTERS_AT_ONCE:
            end = b.add(first, b.and_(b.sub(stop, first), I64(-size)))
            with cgutils.for_range_slice(b, first, end, I64(size)) as (slot, _):
                self._block([b.add(slot, I64(i)) for i in range(size)], paired)
            first = end

    def sweep_short(self, first: Any, stop: Any, used: int) -> None:
        """For so few words that the tile stays in registers, and comparing overlaps multiplying."""
        e, b = self.e, self.e.ir
        rows = [
            [e.load(e.at(self.tile, j * TILE + r * WIDTH), _INTS) for j in range(used)]
            for r in _REGISTERS
        ]
        with cgutils.for_range_slice(b, first, stop, I64(2)) as (pair, _):
            for slot in (pair, b.add(pair, I64(1))):
                center = e.at(self.words, b.mul(slot, I64(used)))
                for register, words in enumerate(rows):
                    score = self._splat(self.half_norms, slot)
                    for j, row in enumerate(words):
                        score = self._multiply(score, row, self._splat(center, j), paired=False)
                    self._keep(register, score)
                self._next_slot()

    def _splat(self, array: Any, slot: Any) -> Any:
        return self.e.splat(self.e.ir.load(self.e.at(array, slot)), WIDTH)

    def _block(self, slots: list[Any], paired: bool) -> None:
        e, b = self.e, self.e.ir
        starts = [_INTS([0] * WIDTH) if paired else self._splat(self.half_norms, s) for s in slots]
        sums = [[e.variable(start) for _ in _REGISTERS] for start in starts]
        centers = [e.at(self.words, b.mul(slot, self.stride)) for slot in slots]
        with cgutils.for_range(b, self.used) as word:
            column = e.at(self.tile, b.mul(word.index, I64(TILE)))
            rows = [e.load(e.at(column, r * WIDTH), _INTS) for r in _REGISTERS]
            if paired:
                self._prefetch()
            for center, cells in zip(centers, sums, strict=True):
                weight = self._splat(center, word.index)
                for row, cell in zip(rows, cells, strict=True):
                    b.store(self._multiply(b.load(cell), row, weight, paired), cell)
        for slot, cells in zip(slots, sums, strict=True):
            for r, cell in enumerate(cells):
                score = b.load(cell)
                if paired:
                    dot = b.fmul(b.sitofp(score, _FLOATS), self._splat(self.steps, slot))
                    half_norm = self._splat(self.half_norms, slot)
                    score = e.math("fmuladd", dot, self.row_steps[r], half_norm)
                self._keep(r, score)
            self._next_slot()

    def _prefetch(self) -> None:
        """Ask for one cache line of the next tile, so that the waits hide behind the sums."""
        e, b = self.e, self.e.ir
        words, first, picks, at = self.upcoming
        count = b.load(self.n_fetched)
        b.store(b.add(count, I64(1)), self.n_fetched)
        row = b.add(first, b.zext(b.load(e.at(picks, b.add(at, b.urem(count, I64(TILE))))), I64))
        word, last = b.mul(b.udiv(count, I64(TILE)), I64(16)), b.sub(self.stride, I64(1))
        word = b.select(b.icmp_signed("<", word, last), word, last)
        e.prefetch(e.at(words, b.add(b.mul(row, self.stride), word)))

    def _multiply(self, so_far: Any, row: Any, weight: Any, paired: bool) -> Any:
        e, b = self.e, self.e.ir
        if paired:
            return e.add_pair_dots(so_far, row, weight)
        return e.math("fmuladd", b.bitcast(row, _FLOATS), b.bitcast(weight, _FLOATS), so_far)

    def _next_slot(self) -> None:
        b = self.e.ir
        b.store(b.add(b.load(self.slot), _INTS([1] * WIDTH)), self.slot)

    def _keep(self, register: int, score: Any) -> None:
        e, b = self.e, self.e.ir
        best, second, index = self.kept[register]
        old = b.load(best)
        wins = b.fcmp_ordered("<", score, old)
        b.store(e.pick("<", b.load(second), e.pick(">", score, old)), second)
        b.store(b.select(wins, b.load(self.slot), b.load(index)), index)
        b.store(e.pick("<", old, score), best)


_SCORES = Vector(types.float32, TILE)


@operation(lambda *_: types.Tuple((_SCORES, _SCORES, Vector(types.int32, TILE))))
def lowest_two(
    e: Emitter,
    tiles: Any,
    tile_start: Any,
    used: Any,
    row_steps: Any,
    paired: Any,
    words: Any,
    stride: Any,
    steps: Any,
    half_norms: Any,
    first: Any,
    stop: Any,
    next_words: Any,
    next_first: Any,
    picks: Any,
    next_at: Any,
) -> Any:
    """Each row's lowest score, next lowest, and best slot, over an even number of slots."""
    scorer = _Scorer(
        e,
        e.at(tiles, tile_start),
        used,
        row_steps,
        [words, stride, steps, half_norms],
        [next_words, next_first, picks, next_at],
    )
    e.ir.store(e.splat(e.ir.trunc(first, I32), WIDTH), scorer.slot)
    cases = [
        (e.ir.icmp_signed("==", stride, I64(n)), partial(scorer.sweep_short, used=n))
        for n in _SHORT_WORDS
    ]
    if HAS_PAIR_DOT:
        cases.insert(0, (paired, partial(scorer.sweep, paired=True)))
    done = e.ir.append_basic_block("scored")
    for applies, sweep in cases:
        with e.ir.if_then(applies):
            sweep(first, stop)
            e.ir.branch(done)
    scorer.sweep(first, stop, paired=False)
    e.ir.branch(done)
    e.ir.position_at_end(done)
    results = [e.join([e.ir.load(kept[i]) for kept in scorer.kept]) for i in range(3)]
    return e.context.make_tuple(e.ir, e.result_kind, results)
