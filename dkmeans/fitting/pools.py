"""The sample, and the further samples that mini-batch steps draw from."""

from dkmeans.algorithms.draws import derive_seed, sample_numbers
from dkmeans.engine import Engine, Gathered


class Pools:
    """Pool 0 is the sample. Each later one takes its place, so one is held at a time."""

    def __init__(self, whole: Engine, held: Engine, gathered: Gathered | None, seed: int) -> None:
        self._whole, self._held, self._gathered, self._seed = whole, held, gathered, seed
        self._number = 0

    def get(self, number: int) -> Engine:
        whole, held, gathered = self._whole, self._held, self._gathered
        if gathered is not None and held.n_rows < whole.n_rows and number != self._number:
            seed = derive_seed(self._seed, "pool", number) if number else self._seed
            gathered.numbers = sample_numbers(whole.n_rows, held.n_rows, seed)
            self.release()
            whole.fold(None, gathered)
            self._number = number
        return held

    def release(self) -> None:
        """Free what passes over the sample have kept: they borrow the memory that reads need."""
        self._held.forget()
