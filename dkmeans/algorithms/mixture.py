"""A Gaussian mixture by expectation and maximisation (Dempster, Laird and Rubin 1977)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.algorithms.gaussians import (
    FORMS,
    USUAL_DIGITS,
    Gaussians,
    Moments,
    moments_of,
    moments_shapes,
)
from dkmeans.algorithms.method import Method, Scene, State, ended, one_blas_thread
from dkmeans.algorithms.nearest import position_order
from dkmeans.algorithms.space import Space
from dkmeans.blocks import Needs
from dkmeans.errors import InputError, SettingsError
from dkmeans.kernels.arrays import Array, Floats
from dkmeans.kernels.gaussians import DIAGONAL, FULL, RUN, TIED, add_moments

_LEAST_WEIGHT = 10 * np.finfo(float).eps  # Keeps a component with no rows from dividing by zero.
# Of each variance. Added where a covariance is singular but for rounding, as large values make it.
_JITTERS = (0, 1e-13, 1e-10, 1e-7)


def n_parameters(covariance_type: str, k: int, n_columns: int) -> int:
    triangle = n_columns * (n_columns + 1) // 2
    of_covariances = {"full": k * triangle, "tied": triangle, "diag": k * n_columns, "spherical": k}
    return of_covariances[covariance_type] + k * n_columns + k - 1


@dataclass(frozen=True)
class Mixture(Method):
    """A state's covariances and roots are shaped as `Gaussians` takes them."""

    n_clusters: int
    covariance_type: str
    max_iter: int
    tol: float
    reg_covar: float
    weights_init: Any
    precisions_init: Any
    kernels = (add_moments,)

    @property
    def form(self) -> int:
        return FORMS[self.covariance_type]

    def n_seeds(self, n_rows: int) -> int:
        return self.n_clusters

    def needs(self, n_rows: int, n_columns: int) -> Needs:
        k = self.n_clusters
        shapes = moments_shapes(self.form, self.n_clusters, n_columns, USUAL_DIGITS)
        totals = 8 * sum(map(math.prod, shapes))
        return Needs(
            totals + 2 * RUN * (k + 5 * n_columns),
            shared=2 * totals,
            work_per_row=5 + k * (2 + n_columns / 8) + totals / 600,
            between_passes=4 * totals,
        )

    def labeller(self, centers: Floats, space: Space, extra: State) -> Gaussians:
        return Gaussians(centers, space, self.form, extra["weights"], extra["roots"])

    def steps(self, scene: Scene, seed: int, state: State) -> Iterator[State]:
        if not state:
            state = self._start(scene, seed) | {"history": np.zeros(0)}
            yield state
        history, reason = state["history"].tolist(), "max_iter"
        while len(history) < self.max_iter:
            gaussians = self.labeller(state["centers"], scene.space, state)
            moments = moments_of(scene.starts.whole, gaussians, self.form)
            history.append(-moments.likelihood / moments.weights.sum())
            state = self._maximised(scene, state["centers"], moments)
            if len(history) > 1 and abs(history[-1] - history[-2]) < self.tol:
                reason = "likelihood"
                break
            yield state | {"history": np.array(history)}
        state.pop("history", None)
        if isinstance(scene.init, str) and self.weights_init is None is self.precisions_init:
            order = position_order(state["centers"])
            state = {name: a[order] if len(a) == len(order) else a for name, a in state.items()}
        yield ended(reason, **state, history=history, cost=history[-1] if history else 0.0)

    def _start(self, scene: Scene, seed: int) -> State:
        """The clusters of some centres, but for what was given."""
        starts, space, k = scene.starts, scene.space, self.n_clusters
        n_columns, given = space.n_columns, self._given(space.n_columns)
        if not isinstance(scene.init, str):
            given["centers"] = centers = scene.init
        elif len(starts.distinct) < k:
            centers = starts.distinct[np.arange(k) % len(starts.distinct)].astype(np.float64)
        else:
            centers = starts.make(scene.init, k, seed)
            if scene.init == "auto":
                centers = starts.sample.lloyd(centers, 30, 1e-4).final.means
            centers = centers[:, :n_columns]
        if len(given) == 4:
            return given
        roots = np.tile(space.factors[:n_columns], (k, 1))
        nearest = Gaussians(centers, space, DIAGONAL, np.ones(k), roots * 2.0**40)
        moments = moments_of(starts.whole, nearest, self.form, is_hard=True)
        return self._maximised(scene, centers, moments) | given

    def _given(self, n_columns: int) -> State:
        k, given = self.n_clusters, {}
        if self.weights_init is not None:
            given["weights"] = weights = np.array(self.weights_init)
            if weights.shape != (k,) or weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise SettingsError(f"weights_init should be {k} shares that add up to 1.")
        if self.precisions_init is None:
            return given
        precisions, square = np.array(self.precisions_init), (n_columns, n_columns)
        shapes = {"full": (k, *square), "tied": square, "diag": (k, n_columns), "spherical": (k,)}
        if precisions.shape != (shape := shapes[self.covariance_type]):
            raise SettingsError(
                f"precisions_init should have shape {shape}, not {precisions.shape}."
            )
        if self.form == DIAGONAL and precisions.min() > 0:
            precisions = np.broadcast_to(precisions.reshape(k, -1), (k, n_columns))
            return given | {"covariances": 1 / precisions, "roots": np.sqrt(precisions)}
        if self.form != DIAGONAL and np.allclose(precisions, precisions.swapaxes(-1, -2)):
            precisions = precisions.reshape(-1, *square)
            with one_blas_thread():
                if (reversed_roots := _cholesky(precisions[:, ::-1, ::-1])) is not None:
                    roots = reversed_roots[:, ::-1, ::-1].copy()
                    return given | {"covariances": np.linalg.inv(precisions), "roots": roots}
        raise SettingsError("precisions_init should be symmetric and positive definite.")

    def _maximised(self, scene: Scene, means: Floats, moments: Moments) -> State:
        space, n_columns = scene.space, means.shape[1]
        weights = moments.weights + _LEAST_WEIGHT
        steps = moments.gaps / weights[:, None]
        factors = space.factors[:n_columns] / space.unit
        if self.form == DIAGONAL:
            covariances = np.maximum(moments.squares / weights[:, None] - steps**2, 0)
            if self.covariance_type == "spherical":
                covariances = (covariances * factors**2).mean(axis=1, keepdims=True) / factors**2
            covariances += self.reg_covar / factors**2
        else:
            if self.form == FULL:
                covariances = moments.squares / weights[:, None, None]
                covariances -= steps[:, :, None] * steps[:, None, :]
            else:
                between = np.einsum("k,ki,kj->ij", weights, steps, steps)
                covariances = (moments.squares - (between + between.T) / 2) / weights.sum()
            diagonals = np.einsum("kii->ki", covariances)
            diagonals[:] = np.maximum(diagonals, 0) + self.reg_covar / factors**2
        covariances, roots = self._with_roots(covariances)
        shares = weights / weights.sum()
        return {
            "centers": means + steps,
            "weights": shares,
            "covariances": covariances,
            "roots": roots,
        }

    def _with_roots(self, covariances: Floats) -> tuple[Floats, Floats]:
        if self.form not in (FULL, TIED):
            if covariances.min() > 0:
                return covariances, 1 / np.sqrt(covariances)
            raise _collapsed()
        from scipy.linalg.lapack import dtrtri

        roots = np.empty_like(covariances)
        with one_blas_thread():
            for covariance, root in zip(covariances, roots, strict=True):
                for jitter in _JITTERS[: None if self.reg_covar else 1]:
                    np.fill_diagonal(covariance, covariance.diagonal() * (1 + jitter))
                    lower = _cholesky(covariance)
                    # What is left of a variance must stand clear of that variance's rounding.
                    if (
                        lower is not None
                        and (lower.diagonal() ** 2 > 2e-14 * covariance.diagonal()).all()
                    ):
                        break
                else:
                    raise _collapsed()
                root[:] = dtrtri(lower, lower=True)[0].T
        return covariances, roots


def _cholesky(matrices: Array) -> Array | None:
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None


def _collapsed() -> InputError:
    return InputError(
        "A component has collapsed onto too few distinct rows to have a covariance. Raise"
        " reg_covar (--reg-covar), or ask for fewer components."
    )
