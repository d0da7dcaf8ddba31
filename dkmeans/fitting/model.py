"""A fitted model, as stored and as used."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.lloyd import Iteration, State
from dkmeans.algorithms.measure import Labeller
from dkmeans.algorithms.nearest import position_order
from dkmeans.algorithms.space import Space
from dkmeans.errors import SettingsError
from dkmeans.fitting.family import method_for
from dkmeans.fitting.preview import Preview
from dkmeans.fitting.settings import Settings, validate
from dkmeans.kernels.arrays import Array, Floats, Longs, padded

if TYPE_CHECKING:
    from dkmeans.fitting.opening import Screened
    from dkmeans.fitting.prepare import Prepared
    from dkmeans.store.records import Entry


@dataclass(frozen=True)
class Solution:
    """Where one start ended."""

    centers: Floats
    sizes: Longs
    within: Floats  # Each cluster's sum of squares about its centre.
    total: float  # The sum of squares about the mean of all rows.
    cost: float  # The inertia in the space's units, where it cannot underflow.
    history: tuple[Iteration, ...]
    stop_reason: str
    extra: dict[str, Array]  # The algorithm's own.
    between: float | None = None  # The means' sum of squares, if it is not total less inertia.

    @classmethod
    def of(cls, state: State, renumbers: bool) -> Solution:
        clusters, ledger = state.final, state.tally.ledger
        assert state.stop_reason is not None
        # Labels were written in this order too: see `Nearest.ranks`.
        order = position_order(state.centers) if renumbers else np.arange(len(state.centers))
        extra = dict(state.extra)
        for name in extra.keys() & {"counts", "last_centers"}:
            extra[name] = extra[name][order]
        if "kept_labels" in extra:
            extra["kept_labels"] = np.argsort(order).astype(np.int32)[extra["kept_labels"]]
        return cls(
            state.centers[order, : ledger.space.n_columns],
            clusters.sizes[order],
            ledger.unscaled(clusters.about_centers[order]),
            ledger.unscaled(clusters.total(ledger.space)),
            state.cost,
            state.history,
            state.stop_reason,
            extra,
            ledger.unscaled(clusters.between(ledger.space)) if ledger.space.is_spherical else None,
        )

    @property
    def inertia(self) -> float:
        return math.fsum(self.within.tolist())

    @property
    def explained(self) -> float:
        """The sum of squares between the clusters."""
        return max(self.total - self.inertia, 0.0) if self.between is None else self.between

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        facts = {"total": self.total, "cost": self.cost, "stop_reason": self.stop_reason}
        facts["between"] = self.between
        history = np.array(self.history).reshape(-1, 2)
        return facts, {
            "centers": self.centers,
            "sizes": self.sizes,
            "within": self.within,
            "history": history,
        } | prefixed("extra.", self.extra)

    @classmethod
    def restored(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Solution:
        history = restored_history(arrays["history"])
        return cls(
            arrays["centers"], arrays["sizes"], arrays["within"],
            facts["total"], facts["cost"], history, facts["stop_reason"], under("extra.", arrays),
            facts.get("between"),
        )  # fmt: skip


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def restored_history(table: Array) -> tuple[Iteration, ...]:
    return tuple(Iteration(*row) for row in table.tolist())


@dataclass(frozen=True)
class Model:
    """The best start's solution, its space, and how the fit went."""

    solution: Solution
    space: Space
    settings: dict[str, Any]  # Those that shape the result, with the seed that was used.
    given_centers: Floats | None
    feature_names: tuple[str, ...] | None
    start_inertias: tuple[float, ...]
    n_rows: int
    n_passes: int
    sample_size: int | None  # The rows that the start was found on; None if it was given.
    skipped_share: float
    n_distinct: int | None  # Only if there are fewer distinct rows than clusters.
    n_skipped: int = 0  # Rows with a missing value, which `n_rows` does not count.
    id_column: str | None = None
    set_aside: dict[str, str] = field(default_factory=dict)  # A table's other columns, and why.
    movements: Floats | None = None  # How far each centre is from the one that was given.
    preview: Preview | None = None  # Only in a run store. It is rows, so `save` leaves it out.

    _FACTS = (
        "settings",
        "n_rows",
        "n_passes",
        "sample_size",
        "skipped_share",
        "n_distinct",
        "n_skipped",
        "id_column",
        "set_aside",
    )

    @classmethod
    def of_fit(
        cls, solution: Solution, prepared: Prepared, screened: Screened, settings: Settings,
        n_reads: int, **more: Any,
    ) -> Model:  # fmt: skip
        source, space = prepared.engine.source, prepared.ledger.space
        given, movements = None if isinstance(settings.init, str) else settings.init, None
        if given is not None:
            steps = space.points(solution.centers) - space.points(space.allowed(padded(given)))
            movements = np.sqrt(np.einsum("ij,ij->i", steps, steps)) / space.unit
        return cls(
            solution=solution,
            space=space,
            settings=settings.identity(),
            given_centers=given,
            movements=movements,
            feature_names=source.feature_names,
            n_rows=source.n_rows,
            n_passes=screened.n_reads + n_reads * (not screened.is_loaded),
            n_skipped=screened.whole.n_rows - source.n_rows,
            id_column=source.table and source.table.chosen.id_column,
            set_aside=source.table.chosen.set_aside if source.table else {},
            **more,
        )

    @cached_property
    def labeller(self) -> Labeller:
        centers, method = self.solution.centers, method_for(self.settings)
        if method is None:
            return Labeller(centers, self.space)
        return method.labeller(centers, self.space, self.solution.extra)

    @property
    def has_cells(self) -> bool:
        """Whether a row's cluster is that of the nearest centre, in a straight line."""
        method, metric = self.settings["method"], self.settings.get("metric", "euclidean")
        return method in ("kmeans", "minibatch") or (method, metric) == ("kmedoids", "euclidean")

    @property
    def column_names(self) -> list[str]:
        return list(self.feature_names or (f"column {i}" for i in range(self.space.n_columns)))

    def z_scores(self, preview: Preview) -> Floats:
        """How many standard deviations each centre is from the mean of all rows."""
        centers, spreads = self.solution.centers, preview.spreads
        scores: Floats = centers - np.average(centers, axis=0, weights=self.solution.sizes)
        return scores / np.where(spreads > 0, spreads, np.inf)

    @property
    def remark(self) -> str | None:
        """What the user should hear of, if anything."""
        if self.n_distinct is None:
            return None
        n_empty = len(self.solution.sizes) - self.n_distinct
        return (
            f"The input has only {self.n_distinct} distinct rows, so only {self.n_distinct}"
            f" clusters exist" + (f"; the other {n_empty} are empty." if n_empty else ".")
        )

    def with_centers(self, centers: Array) -> Model:
        if np.array_equal(centers, self.solution.centers):
            return self
        checked = validate(Settings, init=centers).init
        if checked.shape != self.solution.centers.shape:
            raise SettingsError(
                f"cluster_centers_ must keep its shape, {self.solution.centers.shape}."
            )
        return replace(self, solution=replace(self.solution, centers=checked), preview=None)

    def entry(self, **more_facts: Any) -> Entry:
        from dkmeans.store.records import Entry

        if callable(self.settings.get("metric")):
            raise SettingsError("A model whose metric is a function cannot be stored; pickle it.")
        facts, arrays = self.solution.stored()
        columns = slice(self.space.n_columns)
        facts |= {name: getattr(self, name) for name in self._FACTS}
        facts |= {
            "unit": self.space.unit,
            "feature_names": self.feature_names,
            "start_inertias": self.start_inertias,
        }
        arrays |= {"origin": self.space.origin[columns], "factors": self.space.factors[columns]}
        if self.given_centers is not None:
            arrays["given_centers"] = self.given_centers
        if self.movements is not None:
            arrays["movements"] = self.movements
        if self.preview is not None:
            arrays |= prefixed("preview.", self.preview._asdict())
        return Entry(facts | more_facts, arrays)

    @classmethod
    def from_entry(cls, entry: Entry) -> Model:
        facts, arrays = entry
        preview = under("preview.", arrays)
        return cls(
            solution=Solution.restored(facts, arrays),
            space=Space(
                len(arrays["origin"]),
                padded(arrays["origin"]),
                padded(arrays["factors"]),
                facts["unit"],
                facts["settings"].get("metric") == "cosine",
            ),
            movements=arrays.get("movements"),
            given_centers=arrays.get("given_centers"),
            feature_names=tuple(facts["feature_names"]) if facts["feature_names"] else None,
            start_inertias=tuple(facts["start_inertias"]),
            preview=Preview(**preview) if preview else None,
            **{name: facts[name] for name in cls._FACTS},
        )
