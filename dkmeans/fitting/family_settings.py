"""The settings of the methods other than k-means."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from dkmeans.fitting.settings import (
    MAX_CLUSTERS,
    KMeansSettings,
    MiniBatchSettings,
    Settings,
    Share,
    Whole,
    finite_array,
)

MAX_NODES = 50_000  # Of a graph or a tree, whose cost grows with the square of this.
METRICS = ("euclidean", "cosine", "manhattan", "precomputed")
Count = Annotated[Whole, Field(ge=1, le=MAX_CLUSTERS)]
Nodes = Annotated[Whole, Field(ge=2, le=MAX_NODES)]
Metric = Literal["euclidean", "cosine", "manhattan"]
_NO_STARTS = ("init", "n_init", "empty")


class MediansSettings(Settings):
    method: ClassVar[str] = "kmedians"
    unused: ClassVar[tuple[str, ...]] = ("metric",)

    max_iter: Whole = Field(default=300, ge=1)
    tol: Share = 1e-4


class MedoidsSettings(Settings):
    method: ClassVar[str] = "kmedoids"
    unused: ClassVar[tuple[str, ...]] = ("init", "empty")

    metric: Any = "euclidean"
    max_iter: Whole = Field(default=300, ge=1)
    solver: Literal["auto", "pam", "clara"] = Field(
        default="auto", description="For kmedoids: auto is pam up to 10,000 rows, and then clara."
    )
    clara_samples: Whole = Field(
        default=6, ge=1, le=1000, description="For kmedoids: the samples that clara searches."
    )
    clara_size: Count | None = Field(
        default=None, description="For kmedoids: the rows in each sample; 2,048 by default."
    )

    @field_validator("metric")
    @classmethod
    def _metric(cls, value: Any) -> Any:
        if not (callable(value) or (isinstance(value, str) and value in METRICS)):
            raise ValueError(f"should be one of {', '.join(METRICS)}, or a function of two rows")
        return value

    @field_validator("scale", "feature_weights", "checkpoint", "missing", "nodata")
    @classmethod
    def _with_given_distances(cls, value: Any, known: ValidationInfo) -> Any:
        metric, name = known.data.get("metric"), known.field_name
        if value is None or (name == "missing" and value == "error"):
            return value
        if callable(metric) and name in ("scale", "feature_weights", "checkpoint"):
            raise ValueError("should be None when the metric is a function")
        if metric == "precomputed" and name != "checkpoint":
            raise ValueError("should be left as it is with metric='precomputed'")
        return value


class MixtureSettings(Settings):
    method: ClassVar[str] = "mixture"
    unused: ClassVar[tuple[str, ...]] = ("empty", "metric", "feature_weights")

    n_clusters: Count = 1
    max_iter: Whole = Field(default=100, ge=0)
    tol: Share = 1e-3
    covariance_type: Literal["full", "tied", "diag", "spherical"] = Field(
        default="full", description="For mixture: the form of the components' covariances."
    )
    reg_covar: Share = Field(
        default=1e-6, description="For mixture: added to each variance, in scaled units."
    )
    weights_init: Any = Field(default=None, description="For mixture: the starting weights.")
    precisions_init: Any = Field(default=None, description="For mixture: the starting precisions.")

    @field_validator("weights_init", "precisions_init", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> Any:
        return None if value is None else finite_array(value, None, "an array").tolist()


class DensitySettings(Settings):
    method: ClassVar[str] = "dbscan"
    unused: ClassVar[tuple[str, ...]] = (*_NO_STARTS, "n_clusters", "random_state")

    n_clusters: Count = 1
    random_state: Whole | None = 0
    metric: Metric = "euclidean"  # type: ignore[assignment]
    eps: Share = Field(
        default=0.5, gt=0, description="For dbscan: rows this near, or nearer, are neighbours."
    )
    min_samples: Whole = Field(
        default=5,
        ge=1,
        le=2**40,
        description="For dbscan: the neighbours that make a core row, which is one of them.",
    )


class SpectralSettings(Settings):
    method: ClassVar[str] = "spectral"
    unused: ClassVar[tuple[str, ...]] = _NO_STARTS

    n_clusters: Whole = Field(default=8, ge=1, le=MAX_NODES // 8)
    affinity: Literal["nearest_neighbors", "rbf"] = Field(
        default="nearest_neighbors", description="For spectral: how rows are linked."
    )
    n_neighbors: Nodes = Field(
        default=10, description="For spectral, on few rows: the rows that each is linked to."
    )
    gamma: Share = Field(
        default=1.0, description="For spectral with rbf: links weigh exp(-gamma x distance^2)."
    )
    n_components: Count | None = Field(
        default=None, description="For spectral: the eigenvectors to use; k by default."
    )
    n_landmarks: Nodes | None = Field(
        default=None, description="For spectral: more rows than this go by way of as many centres."
    )


class HierarchySettings(Settings):
    method: ClassVar[str] = "agglomerative"
    unused: ClassVar[tuple[str, ...]] = _NO_STARTS

    n_clusters: Whole = Field(default=2, ge=1, le=MAX_NODES // 4)
    metric: Metric = "euclidean"  # type: ignore[assignment]
    linkage: Literal["ward", "average", "complete", "single"] = Field(
        default="ward",
        validate_default=True,
        description="For agglomerative: how far apart two clusters are.",
    )
    distance_threshold: Share | None = Field(
        default=None, description="For agglomerative, in place of k: merge only below this height."
    )
    n_micro_clusters: Nodes | None = Field(
        default=None,
        description="For agglomerative: more rows than this are first put in as many clusters.",
    )

    @field_validator("linkage")
    @classmethod
    def _ward(cls, value: str, known: ValidationInfo) -> str:
        if value == "ward" and known.data.get("metric", "euclidean") != "euclidean":
            raise ValueError("should be another unless the metric is euclidean")
        return value

    @model_validator(mode="before")
    @classmethod
    def _one_cut(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("distance_threshold") is None:
            return values
        if values.get("n_clusters") is not None:
            raise ValueError("n_clusters should be None when distance_threshold is given")
        return values | {"n_clusters": 1}


METHODS: dict[str, type[Settings]] = {
    kind.method: kind
    for kind in (
        KMeansSettings, MiniBatchSettings, MediansSettings, MedoidsSettings, MixtureSettings,
        DensitySettings, SpectralSettings, HierarchySettings,
    )
}  # fmt: skip
