"""Every error and warning that dkmeans raises on purpose."""

import math
from collections.abc import Sequence

LARGEST_VALUE = 1e140  # Its square, summed over any number of rows and columns, is finite.


class Error(Exception):
    """The base of dkmeans' errors."""


class InputError(Error, ValueError):
    """The data cannot be clustered as it is."""


class BadValueError(InputError):
    """A value or a weight cannot be used. `row` counts over the whole input."""

    def __init__(
        self, what: str, advice: str, row: int, column: int | None, where: str = ""
    ) -> None:
        super().__init__(what, advice, row, column, where)
        self.what, self.advice, self.row, self.column, self.where = self.args

    @classmethod
    def among(cls, values: Sequence[float], row: int) -> BadValueError:
        """The error for a row's first bad value; or if it has none, for its having no length."""
        skip = 'To leave such rows out, pass missing="skip" (--missing skip).'
        for column, value in enumerate(values):
            if math.isnan(value):
                return cls(
                    "The input has NaN",
                    f"It is a missing value. {skip} Or exclude the column.",
                    row,
                    column,
                )
            if abs(value) > LARGEST_VALUE:
                what = "infinity" if math.isinf(value) else f"{value:g}"
                advice = f"Values must be finite, and at most {LARGEST_VALUE:g} in size."
                return cls(f"The input has {what}", advice, row, column)
        return cls("The input has only zeros", f"They have no direction. {skip}", row, None)

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column}"
        return f"{self.what} at row {self.row}{column} (counted from 0){self.where}. {self.advice}"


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


class DriftError(Error):
    """A refit's centres moved further than its job allows."""


class FewDistinctRowsWarning(UserWarning):
    """The data has fewer distinct rows than clusters were asked for."""


def is_store_error(error: BaseException) -> bool:
    """Whether a disk or an object store failed, through no fault of the data."""
    library = type(error).__module__.partition(".")[0]
    return library in ("botocore", "aiohttp") or bool(
        isinstance(error, OSError) and (error.errno or error.__cause__)
    )
