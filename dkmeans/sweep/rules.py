"""The rules that pick a place on a gap curve, as R's `maxSE` names them."""

import numpy as np

from dkmeans.kernels.arrays import Floats


def pick(gap: Floats, se: Floats, rule: str) -> int:
    """The place that the rule picks."""

    def first(holds: list[bool]) -> int:
        return [*holds, True].index(True)

    if rule == "tibshirani":
        return first((gap[:-1] >= gap[1:] - se[1:]).tolist())
    is_global = rule.startswith("global")
    peak = int(np.argmax(gap)) if is_global else first((gap[:-1] >= gap[1:]).tolist())
    return first((gap[:peak] >= gap[peak] - se[peak]).tolist()) if "SE" in rule else peak
