"""What a sweep gives its caller."""

import html
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dkmeans.algorithms.given import calinski_harabasz
from dkmeans.fitting.settings import validate
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.kernels.arrays import Array, Floats, Longs
from dkmeans.sweep.recommend import Curves, Verdict, recommend
from dkmeans.sweep.rules import pick
from dkmeans.sweep.state import Sweep

if TYPE_CHECKING:
    from dkmeans.store.reader import RunReader

HEADINGS = {
    "k": ("k", "d"),
    "within_ss": ("Within SS", ".6g"),
    "gap": ("Gap", ".4f"),
    "se": ("s'", ".4f"),
    "calinski_harabasz": ("Calinski-Harabasz", ".6g"),
    "silhouette": ("Silhouette", ".4f"),
    "davies_bouldin": ("Davies-Bouldin", ".4f"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Gap:
    """The gap statistic. Arrays have a value for each of `ks`.

    Attributes
    ----------
    k : int
        The k that `rule` picks. `k_by` applies another rule.
    log_w : array
        The log of the data's sum of squares within clusters, scaled up to every row if `sampled`.
    reference_log_w : array of shape (n_refs, len(ks))
    gap, se : arrays
        The mean of the references' log W less the data's, and its s'.
    sample_size : int
        The rows that were compared at the largest k.
    notes : tuple of str
        What a reader should know: sampling, a range that is too short, skewed scales, outliers.
    """

    ks: Longs
    log_w: Floats
    reference_log_w: Floats
    gap: Floats
    se: Floats
    calinski_harabasz: Floats
    silhouette: Floats
    davies_bouldin: Floats
    rule: str
    reference: str
    n_rows: int
    sample_size: int
    seed: int
    notes: tuple[str, ...]
    verdict: Verdict
    shown: tuple[Floats, Floats]  # Some of the data and of a reference, on the box's long sides.

    @property
    def k(self) -> int:
        return self.k_by(self.rule)

    def k_by(self, rule: str) -> int:
        """The k by "tibshirani", "firstSEmax", "globalSEmax", "firstmax" or "globalmax"."""
        checked = validate(SweepSettings, rule=rule).rule
        return int(self.ks[pick(self.gap, self.se, checked)])

    @property
    def sampled(self) -> bool:
        return self.sample_size < self.n_rows

    def columns(self) -> dict[str, Array]:
        """Every criterion, by name."""
        named = {"k": self.ks, "within_ss": np.exp(self.log_w), "log_w": self.log_w}
        return named | {name: getattr(self, name) for name in HEADINGS if name not in named}

    def facts(self) -> dict[str, Any]:
        """The recommendation and the table, as JSON values. What is not finite is null."""
        table = {
            name: [value if math.isfinite(value) else None for value in column.tolist()]
            for name, column in self.columns().items()
        }
        return self.verdict._asdict() | {
            "notes": self.notes,
            "rule": self.rule,
            "rule_k": self.k,
            "n_refs": len(self.reference_log_w),
            "sample_size": self.sample_size,
            "table": table,
            "text": repr(Choice(self, None)),
        }

    def cells(self, chosen: int) -> list[list[str]]:
        """The table as text, under its headings, with a star at the chosen k."""
        columns = self.columns()
        body = [
            [
                "" if math.isnan(value := columns[name][place]) else format(value, form)
                for name, (_, form) in HEADINGS.items()
            ]
            for place in range(len(self.ks))
        ]
        for line in body:
            line[0] = "* " * (line[0] == str(chosen)) + line[0]
        return [[heading for heading, _ in HEADINGS.values()], *body]

    def as_text(self, headline: str, chosen: int) -> str:
        cells = self.cells(chosen)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(map(str.rjust, line, widths, strict=True)).rstrip() for line in cells]
        return "\n".join([*table, headline, *self.notes])

    def as_html(self, headline: str, chosen: int) -> str:
        head, *body = ([html.escape(cell) for cell in line] for line in self.cells(chosen))
        lines = ["<th>".join(["<tr>", *head]), *("<td>".join(["<tr>", *line]) for line in body)]
        words = "".join(f"<p>{html.escape(text)}</p>" for text in (headline, *self.notes))
        return f"{words}<table>{''.join(lines)}</table>"

    @property
    def headline(self) -> str:
        return (
            f"The {self.rule} rule picks k={self.k}, against {len(self.reference_log_w)}"
            f" references ({self.reference})."
        )

    def __repr__(self) -> str:
        return self.as_text(self.headline, self.k)

    def _repr_html_(self) -> str:
        return self.as_html(self.headline, self.k)


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """A recommended k, with its `reason`, the `gap` statistic, and the `model` fitted at that k."""

    gap: Gap
    model: Any

    @property
    def k(self) -> int:
        return self.gap.verdict.k

    @property
    def reason(self) -> str:
        return self.gap.verdict.reason

    @property
    def notes(self) -> tuple[str, ...]:
        return self.gap.notes

    @property
    def may_lie_beyond(self) -> bool:
        """Whether the best k may be above the range."""
        return self.gap.verdict.may_lie_beyond

    @property
    def table(self) -> Any:
        """Every criterion by k, as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.gap.columns())

    def __repr__(self) -> str:
        return self.gap.as_text(f"{self.reason}\n{self.gap.headline}", self.k)

    def _repr_html_(self) -> str:
        return self.gap.as_html(f"{self.reason} {self.gap.headline}", self.k)


def gap_of(sweep: Sweep, asked: SweepSettings) -> Gap:
    ks, facts = np.array(asked.ladder), sweep.facts
    log_w, references = sweep.log_w[0][: len(ks)], sweep.references(asked.n_refs, len(ks))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):  # Where a W is 0.
        gap = np.nan_to_num(references.mean(axis=0) - log_w, posinf=np.inf)
        se = np.nan_to_num(references.std(axis=0, ddof=1)) * math.sqrt(1 + 1 / asked.n_refs)
        ratios = calinski_harabasz(np.expm1(log_w[0] - log_w), facts["n_rows"], ks)
    silhouette, likeness = (
        sweep.arrays[name][: len(ks)] for name in ("silhouette", "davies_bouldin")
    )
    curves = Curves(ks, gap, se, ratios, silhouette, facts["dimensions"], facts["beyond"])
    verdict = recommend(curves, asked.k_min)
    notes = [*verdict.notes, *facts["remarks"]]
    if facts["sample_size"] < facts["n_rows"]:
        notes.append(
            f"Compared on a seeded sample of {facts['sample_size']:,} of the {facts['n_rows']:,}"
            " rows, with references of that size. To use every row, pass sample_size=None"
            " (--sample-size all)."
        )
    part = slice(len(ks) - len(asked.ks), None)
    return Gap(
        ks[part], log_w[part], references[:, part], gap[part], se[part],
        ratios[part], silhouette[part], likeness[part],
        asked.rule, asked.reference, facts["n_rows"], facts["sample_size"],
        facts["settings"]["random_state"], tuple(notes), verdict,
        (sweep.arrays["shown"], sweep.arrays["shown_reference"]),
    )  # fmt: skip


def stored_gap(reader: RunReader) -> Gap | None:
    """The run's sweep, if that is finished, and of the same input as any fit there."""
    entry, result = reader.sweep(), reader.result()
    if entry is None or not entry.facts["asked"]:
        return None
    if result and result.facts.get("fingerprint") != entry.facts["fingerprint"]:
        return None
    return gap_of(Sweep.from_entry(entry), SweepSettings(**entry.facts["asked"]))
