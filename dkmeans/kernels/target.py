"""The vector form that suits the CPU which Numba compiles for."""

from numba.core import codegen, config

CPU_NAME: str = config.CPU_NAME or codegen.ll.get_host_cpu_name()
_features = config.CPU_FEATURES
FEATURES: list[str] = (codegen.get_host_cpu_features() if _features is None else _features).split(
    ","
)

if {"+avx512bw", "+avx512vl", "+avx512dq"} <= set(FEATURES):
    FORM, WIDTH = "avx512", 16
elif "+avx2" in FEATURES:
    FORM, WIDTH = "avx2", 8
else:
    FORM, WIDTH = "portable", 4

# WIDTH counts the 32-bit lanes of a register. The tile and the centres that are scored at once
# are as large as leaves every running sum in a register.
TILE = max(2 * WIDTH, 16)
CENTERS_AT_ONCE = (8, 4, 2) if FORM == "avx512" else (4, 2)
# Only x86 multiplies int16 at twice the rate of float32.
HAS_PAIR_DOT = FORM != "portable"
# Lanes of the float64 vectors. The same on every CPU, since it sets the order of additions.
LANES = 8
