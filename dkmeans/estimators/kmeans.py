"""KMeans."""

from dataclasses import KW_ONLY

from dkmeans.estimators.base import MeansEstimator, parameters
from dkmeans.fitting.settings import KMeansSettings

DEFAULTS = KMeansSettings()


@parameters
class KMeans(MeansEstimator):
    """Exact k-means, in memory or out of core, on threads or on the active Dask cluster.

    `X` is an array, a table or a sparse matrix, or a path, URL, glob or list of paths: see
    docs/inputs.md. Results with a value for each row are NumPy arrays if `X` is in memory, and
    lazy Dask arrays otherwise. They depend on the data, the settings and the seed alone.

    Parameters
    ----------
    n_clusters : int
    init : str, array of shape (n_clusters, n_features), or a fitted model
        "auto" searches a sample for good centres. The classic starts are "k-means++" (greedy),
        "k-means||", "random" (Forgy), "partition" and "box".
    n_init : int
        Starts to run. The one with the lowest inertia is kept.
    max_iter : int
        The most centre updates over all rows.
    tol : float
        Stop when moving the centres would lower inertia by less than this share. At 0, and for
        input no larger than the sample, stop when no label changes.
    algorithm : {"auto", "lloyd", "hamerly", "elkan", "hartigan"}
        Which bounds skip distances; the first four give the same result. "hartigan" also moves
        single rows, until no such move lowers the inertia.
    ties : {"lowest", "keep"}
        Whether a row with several nearest centres takes the lowest index, or keeps its cluster.
    empty : {"relocate", "keep", "error"}
        What becomes of a centre with no rows. "relocate" moves it to the worst-served row.
    metric : {"euclidean", "cosine"}
        With "cosine", rows and centres are scaled to length 1: spherical k-means.
    scale : None or "standard"
        Measure distances between z-scores (ddof=1). Centres stay in the input's units.
    feature_weights : array of shape (n_features,), optional
        A weight for each column's squared difference.
    columns, exclude : lists of str, optional
        A table's columns to cluster, or to leave out. By default the numeric ones are used.
    id_column : str, optional
        The column that is written beside the labels. By default, one named "id".
    csv : dict, optional
        A text table's "separator", "decimal", "thousands", "encoding" and "header".
    feature_dim : str or int, optional
        The band axis of an N-dimensional array. Labels then have its other axes.
    missing : {"error", "skip"}
        With "skip", a row with a missing value takes no part, and gets the label -1.
    nodata : float, optional
        A value that means missing. Giving one implies "skip".
    absent_chunks : {"error", "fill"}
        Whether a zarr chunk that is not there is an error, or holds the fill value.
    checkpoint : path, optional
        A run store for checkpoints and the result. The same fit resumes from it.
    overwrite : bool
        Replace a run in `checkpoint` that has other settings or other input.
    memory_limit : int or str, optional
        The budget of each process, such as "1GB". By default, from the machine or the workers.
    n_threads : int, optional
        By default Dask's `num_workers` setting, or one for each core.
    random_state : int, optional
        None takes the checkpoint's seed, or draws one. `seed_` records it.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres, in scaled units.
    cluster_sizes_, cluster_inertias_ : arrays of shape (n_clusters,)
    total_ss_ : float
        The sum of squares about the mean of all rows.
    history_ : list of (inertia, scatter), one for each of the `n_iter_` iterations
    stop_reason_ : {"converged", "tol", "max_iter", "few_distinct_rows"}
    start_inertias_ : array of shape (n_init,)
    center_movements_ : array of shape (n_clusters,), or None
        How far each centre is from the one in `init`, in scaled units.
    n_skipped_ : int
        Rows that were left out as missing.
    n_passes_ : int
        Reads of the source.
    skipped_share_ : float
        The share of distances that the bounds skipped.
    """

    _kind = KMeansSettings

    _: KW_ONLY
    max_iter: int = DEFAULTS.max_iter
    tol: float = DEFAULTS.tol
    algorithm: str = DEFAULTS.algorithm
    ties: str = DEFAULTS.ties
