"""The settings that say how a text table is written."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator


class CsvSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    separator: str | None = Field(
        default=None,
        pattern=r"^[ -~\t]$",
        description="Between a CSV file's values. By default it is found.",
    )
    decimal: Literal[".", ","] = Field(default=".", description="A CSV file's decimal mark.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(
        default=None, description="A CSV file's thousands separator."
    )
    encoding: str = Field(default="utf-8", description="A CSV file's encoding, such as cp1252.")
    header: bool | None = Field(
        default=None, description="Whether a CSV file names its columns. By default it is found."
    )

    @field_validator("separator", mode="before")
    @classmethod
    def _tab(cls, value: Any) -> Any:
        return "\t" if value in ("tab", "\\t") else value

    @field_validator("thousands")
    @classmethod
    def _apart(cls, value: Any, known: ValidationInfo) -> Any:
        if value is not None and value == known.data.get("decimal"):
            raise ValueError("should differ from the decimal mark")
        return value

    @field_validator("encoding")
    @classmethod
    def _codec(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("should be the name of an encoding") from None
        return value
