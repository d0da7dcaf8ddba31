"""What a sweep over k, or a sampled score, is asked for."""

import operator
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from dkmeans.fitting.settings import MEASURING, Settings, Whole

SampleSize = Literal["auto"] | int | None
CHOICE_REFS = 20  # A choice rests on large differences in the gap, so it needs fewer references.


class Sampling(BaseModel):
    model_config = Settings.model_config

    sample_size: SampleSize = Field(
        default="auto", description="The rows to compare: auto, a number, or all."
    )

    @field_validator("sample_size", mode="before")
    @classmethod
    def _size(cls, value: Any) -> Any:
        if value is None or (isinstance(value, str) and value in ("auto", "all")):
            return None if value == "all" else value
        value = int(value) if isinstance(value, str) and value.isdecimal() else value
        if not hasattr(value, "__index__") or value < 16:
            raise ValueError("should be auto, a whole number from 16 up, or None (all)")
        return operator.index(value)


class SweepSettings(Sampling):
    """What a sweep over k is asked for."""

    k_max: Whole = Field(default=10, ge=1, le=2**16, description="The largest k to try.")
    k_min: Whole = Field(default=1, ge=1, description="The smallest k to try.")
    k_step: Whole = Field(default=1, ge=1, description="The step from one k to the next.")
    n_refs: Whole = Field(
        default=100, ge=2, le=10**5, description="The number of reference samples."
    )
    reference: Literal["pca", "box"] = Field(
        default="pca",
        description="Lay the references' box along the principal components, or the columns.",
    )
    rule: Literal["tibshirani", "firstSEmax", "globalSEmax", "firstmax", "globalmax"] = Field(
        default="tibshirani", description="The classic rule to report beside the recommendation."
    )

    @field_validator("k_min")
    @classmethod
    def _in_order(cls, value: int, known: ValidationInfo) -> int:
        if value > known.data.get("k_max", value):
            raise ValueError(f"should be at most k_max, {known.data['k_max']}")
        return value

    @property
    def ks(self) -> range:
        return range(self.k_min, self.k_max + 1, self.k_step)

    @property
    def ladder(self) -> list[int]:
        """The k that are fitted. One cluster always is, as the measure of any structure."""
        return sorted({1, *self.ks})

    def identity(self, settings: Settings) -> dict[str, Any]:
        """What a stored sweep must share with this one to be built on."""
        measuring = settings.identity()
        own = self.model_dump(exclude={"k_max", "n_refs", "rule"})
        return own | {name: measuring[name] for name in MEASURING if name in measuring}
