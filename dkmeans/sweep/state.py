"""All that a sweep has found so far, as it is stored."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.tally import Clusters
from dkmeans.kernels.arrays import Array, Floats
from dkmeans.sweep.pieces import DATA, Done, Piece

if TYPE_CHECKING:
    from dkmeans.store.records import Entry


@dataclass
class Sweep:
    """Figures follow the ladder of k, which starts at 1. A set may be further up than was asked.

    `facts` has the `settings` and the `fingerprint`; what was `asked`, once that is finished; and
    what the outline found.
    """

    facts: dict[str, Any]
    log_w: dict[int, Floats] = field(default_factory=dict)  # By set.
    last: dict[int, Clusters] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def piece(self, number: int, ladder: list[int]) -> Piece:
        """What remains to be done for a set."""
        return Piece(number, ladder[len(self.log_w.get(number, ())) :], self.last.get(number))

    def add(self, done: Done, offset: float) -> None:
        number = done.piece.number
        self.log_w[number] = np.append(self.log_w.get(number, ()), done.log_costs + offset)
        self.last[number] = done.last

    def extend(self, name: str, values: Any) -> None:
        self.arrays[name] = np.append(self.arrays.get(name, ()), values)

    def references(self, n_refs: int, length: int) -> Floats:
        return np.array([self.log_w[DATA + 1 + i][:length] for i in range(n_refs)])

    def entry(self) -> Entry:
        """Sets are joined end to end, since a file for each would be slow to write."""
        from dkmeans.store.records import Entry

        numbers = sorted(self.log_w)
        arrays = {
            "sets": np.array([[n, len(self.log_w[n]), *self.last[n].means.shape] for n in numbers]),
            "log_w": np.concatenate([self.log_w[n] for n in numbers]),
            "means": np.concatenate([self.last[n].means.ravel() for n in numbers]),
            "sizes": np.concatenate([self.last[n].sizes for n in numbers]),
            "figures": np.hstack([self.last[n].figures for n in numbers]),
        }
        return Entry(dict(self.facts), self.arrays | arrays)

    @classmethod
    def from_entry(cls, entry: Entry) -> Sweep:
        sweep = cls(entry.facts, arrays=dict(entry.arrays))
        numbers, lengths, ks, widths = sweep.arrays.pop("sets").T

        def split(name: str, sizes: Array) -> list[Array]:
            return np.split(sweep.arrays.pop(name), np.cumsum(sizes)[:-1], axis=-1)

        parts = split("log_w", lengths), split("means", ks * widths), split("sizes", ks)
        for number, log_w, means, sizes, figures in zip(
            numbers.tolist(), *parts, split("figures", ks), strict=True
        ):
            sweep.log_w[number] = log_w
            sweep.last[number] = Clusters(means.reshape(len(sizes), -1), sizes, figures)
        return sweep
