"""Every setting of a fit: its type, default, limits and help text.

This module is loaded for `dkmeans --help`, so it imports NumPy and Dask only where it must.
"""

import difflib
import hashlib
import math
import operator
import os
import secrets
from collections.abc import Collection, Iterable
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from dkmeans.errors import SettingsError
from dkmeans.fitting.csv_settings import CsvSettings

MAX_CLUSTERS = 2**20
StartName = Literal["auto", "k-means++", "k-means||", "random", "partition", "box"]
START_NAMES: tuple[str, ...] = get_args(StartName)
# These decide where work runs, or which values are read, and a hash of those is in the identity.
_NOT_IN_IDENTITY = (
    "absent_chunks",
    "columns",
    "exclude",
    "id_column",
    "csv",
    "checkpoint",
    "overwrite",
    "memory_limit",
    "n_threads",
)
# These say how rows are read and measured, whatever is then done with them.
MEASURING = (
    "scale",
    "feature_weights",
    "metric",
    "missing",
    "nodata",
    "feature_dim",
    "random_state",
)
# These are in the identity only where they are not the default.
_RARE = ("metric", "missing", "nodata", "feature_dim")
# These say how a fitted model reads new rows.
APPLYING = (
    "columns", "exclude", "id_column", "csv", "feature_dim", "missing", "nodata", "absent_chunks",
    "memory_limit", "n_threads",
)  # fmt: skip
AS_FITTED = ("missing", "nodata", "feature_dim")  # Those that a model remembers.
_READING = (*MEASURING, *_NOT_IN_IDENTITY)


def _whole(value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ValueError("should be a whole number")
    return operator.index(value)


def finite_array(value: Any, dimensions: int | None, expected: str) -> Any:
    import numpy as np

    try:
        array = np.array(value, np.float64, order="C")
    except TypeError, ValueError:
        raise ValueError(f"should be {expected}") from None
    if dimensions not in (None, array.ndim) or not array.size:
        raise ValueError(f"should be {expected}")
    if not (np.abs(array) <= 1e140).all():
        raise ValueError("should have no NaN or infinity, and no value above 1e140 in size")
    return array


Whole = Annotated[int, BeforeValidator(_whole)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """The settings that every method has."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    method: ClassVar[str] = "kmeans"
    unused: ClassVar[tuple[str, ...]] = ()  # Those of these fields that a method does not take.

    n_clusters: Whole = Field(
        default=8, ge=1, le=MAX_CLUSTERS, description="The number of clusters."
    )
    init: Any = Field(
        default="auto",
        description=(
            f"The start: {', '.join(START_NAMES)}; or centres, from an earlier fit or an array."
        ),
    )
    n_init: Whole = Field(default=1, ge=1, description="Starts to run; the lowest inertia is kept.")
    empty: Literal["relocate", "keep", "error"] = Field(
        default="relocate",
        description=(
            "What becomes of a centre with no rows; relocate moves it to the worst-served row."
        ),
    )
    metric: Literal["euclidean", "cosine"] = Field(
        default="euclidean",
        description=(
            "With cosine, rows and centres are scaled to length 1. Manhattan is for kmedoids,"
            " dbscan and agglomerative, and precomputed for kmedoids."
        ),
    )
    scale: Literal["standard"] | None = Field(
        default=None, description="Measure distances between z-scores."
    )
    feature_weights: Any = Field(
        default=None, description="A weight for each column's squared difference."
    )
    columns: tuple[str, ...] | None = Field(
        default=None,
        min_length=1,
        description="The columns to cluster. By default, the numeric ones.",
    )
    exclude: tuple[str, ...] | None = Field(default=None, description="Columns to leave out.")
    id_column: str | None = Field(
        default=None, description="The column to write beside the labels. By default, one named id."
    )
    csv: CsvSettings | None = None
    feature_dim: str | int | None = Field(
        default=None, description="The band axis of an image, by name or position."
    )
    missing: Literal["error", "skip"] = Field(
        default="error", description="With skip, a row with a missing value gets the label -1."
    )
    nodata: float | None = Field(
        default=None, description="A value that means missing. Its rows are skipped."
    )
    absent_chunks: Literal["error", "fill"] = Field(
        default="error",
        description="Whether a zarr chunk that is not there is an error, or holds the fill value.",
    )
    random_state: Whole | None = Field(default=None, ge=0, description="The seed.")
    checkpoint: str | None = Field(
        default=None, min_length=1, description="The run store, for checkpoints and the result."
    )
    overwrite: bool = Field(
        default=False, description="Replace a run that has other settings or other input."
    )
    memory_limit: int | None = Field(
        default=None,
        gt=0,
        description="The memory budget of each process, such as 1GB. By default, from the machine.",
    )
    n_threads: Whole | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Threads to use on this machine. By default, one for each core.",
    )

    @field_validator("init", mode="before")
    @classmethod
    def _start(cls, value: Any) -> Any:
        if isinstance(value, str) and value in START_NAMES:
            return value
        expected = (
            f"one of {', '.join(START_NAMES)}, a fitted model, or an array of shape (k, columns)"
        )
        return finite_array(getattr(value, "cluster_centers_", value), 2, expected)

    @field_validator("n_init", mode="before")
    @classmethod
    def _starts(cls, value: Any) -> Any:
        return (
            1 if isinstance(value, str) and value == "auto" else value
        )  # As scikit-learn spells it.

    @field_validator("feature_weights", mode="before")
    @classmethod
    def _column_weights(cls, value: Any) -> Any:
        if value is None:
            return None
        weights = finite_array(value, 1, "a list with a number for each column")
        if weights.min() < 0 or weights.max() == 0 or weights.max() > 1e12:
            raise ValueError("should lie between 0 and 1e12, and not all be zero")
        return weights

    @field_validator("columns", "exclude", mode="before")
    @classmethod
    def _names(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("scale", "feature_weights")
    @classmethod
    def _not_with_cosine(cls, value: Any, known: ValidationInfo) -> Any:
        if value is not None and known.data.get("metric") == "cosine":
            raise ValueError("should be None with metric='cosine', which keeps rows' directions")
        return value

    @field_validator("random_state", mode="before")
    @classmethod
    def _seed(cls, value: Any) -> Any:
        is_generator = hasattr(value, "bytes")  # NumPy's, old or new.
        return int.from_bytes(value.bytes(4), "little") if is_generator else value

    @field_validator("checkpoint", mode="before")
    @classmethod
    def _path(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("memory_limit", mode="before")
    @classmethod
    def _size(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        from dask.utils import parse_bytes

        try:
            return parse_bytes(value)
        except ValueError:
            raise ValueError("should be a size, such as 500MB or 2GiB") from None

    @classmethod
    def names(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in cls.unused]

    def seeded(self, seed: int | None = None) -> Self:
        """These settings with a seed: their own, or else this one, or else a new one."""
        if self.random_state is not None:
            return self
        return self.model_copy(
            update={"random_state": secrets.randbits(32) if seed is None else seed}
        )

    @property
    def needs_sample(self) -> bool:
        return isinstance(self.init, str)

    def reading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _READING}

    def identity(self) -> dict[str, Any]:
        """The settings that shape the result, as JSON. Starting centres stand as their hash."""
        values = {name: value for name, value in self if name not in _NOT_IN_IDENTITY}
        if not isinstance(self.init, str):
            values["init"] = f"centres {hashlib.sha256(self.init.tobytes()).hexdigest()[:32]}"
        if self.feature_weights is not None:
            values["feature_weights"] = self.feature_weights.tolist()
        for name in _RARE:
            if values[name] == Settings.model_fields[name].default:
                del values[name]
        if self.nodata is not None and math.isnan(self.nodata):  # NaN would never equal itself.
            values |= {"nodata": None, "missing": "skip"}
        unused = set(self.unused) - {"random_state"}
        return {n: v for n, v in values.items() if n not in unused} | {"method": self.method}


class KMeansSettings(Settings):
    max_iter: Whole = Field(
        default=300,
        ge=1,
        description=(
            "The most centre updates over all rows; 100 by default for mixture. For minibatch, the"
            " most epochs, 100 by default."
        ),
    )
    tol: Share = Field(
        default=1e-4,
        description=(
            "Stop when moving the centres would lower inertia by less than this share. At 0, stop"
            " when no label changes. For minibatch, the least fall that counts, 0 by default. For"
            " mixture, the least rise in mean log-likelihood, 0.001 by default."
        ),
    )
    algorithm: Literal["auto", "lloyd", "hamerly", "elkan", "hartigan"] = Field(
        default="auto",
        description=(
            "Which bounds skip distances; all give the same result. Or hartigan, which "
            "goes on until no single row's move helps."
        ),
    )
    ties: Literal["lowest", "keep"] = Field(
        default="lowest",
        description="Whether a tied row takes the lowest index, or keeps its cluster.",
    )

    @field_validator("algorithm")
    @classmethod
    def _on_a_sphere(cls, value: str, known: ValidationInfo) -> str:
        if value == "hartigan" and known.data.get("metric") == "cosine":
            raise ValueError("should be another with metric='cosine'")
        return value

    def identity(self) -> dict[str, Any]:
        return super().identity() | {
            "algorithm": "hartigan" if self.algorithm == "hartigan" else "auto"
        }


class MiniBatchSettings(Settings):
    method: ClassVar[str] = "minibatch"

    max_iter: Whole = Field(default=100, ge=1)
    tol: Share = 0.0
    batch_size: Whole = Field(
        default=1024, ge=1, le=2**20, description="For minibatch: the rows in a step."
    )
    max_no_improvement: Whole | None = Field(
        default=10,
        ge=1,
        description=(
            "For minibatch: stop after this many steps that do not lower the smoothed inertia."
        ),
    )
    reassignment_ratio: Share = Field(
        default=0.01,
        le=1,
        description=(
            "For minibatch, from any start but auto: revive a centre that has had less than this"
            " share of the mean weight."
        ),
    )

    @property
    def needs_sample(self) -> bool:
        return True  # It is the first pool.


def validate[Validated: BaseModel](kind: type[Validated], /, **values: Any) -> Validated:
    refuse_unknown(values, kind.names() if issubclass(kind, Settings) else kind.model_fields)
    try:
        return kind(**values)
    except ValidationError as error:
        raise SettingsError(" ".join(map(_in_words, error.errors()))) from None


def _in_words(problem: Any) -> str:
    place, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
    if not place:
        return f"{message}."
    name = place[-1 if place[0] == "csv" else 0]
    return f"{name} {message.removeprefix('Input ')}, not {problem['input']!r:.80}."


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"There are: {', '.join(known)}."
            raise SettingsError(f"{name} is not a setting here. {hint}")


def reading_settings(**values: Any) -> Settings:
    """The settings of a job that makes no fit."""
    refuse_unknown(values, _READING)
    return validate(Settings, **values)
