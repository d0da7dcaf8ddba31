"""Every error and warning that dkmeans raises on purpose."""


class Error(Exception):
    """The base of dkmeans' errors."""


class InputError(Error, ValueError):
    """The data cannot be clustered as it is."""


class InputTypeError(InputError, TypeError):
    """The data is not numbers."""


class SettingsError(Error, ValueError):
    """A setting is invalid, or does not suit the data."""


class BudgetError(SettingsError):
    """The job needs more memory than the budget allows."""


class StoreError(Error, ValueError):
    """A path is not the run store that the job needs, or may not be replaced."""


class RunHeldError(Error):
    """Another process is writing to the run."""


class EmptyClusterError(Error, ValueError):
    """A cluster has no rows, and `empty="error"`."""


class ClusterError(Error):
    """The Dask cluster cannot run the job."""


class FewDistinctRowsWarning(UserWarning):
    """The data has fewer distinct rows than clusters were asked for."""
