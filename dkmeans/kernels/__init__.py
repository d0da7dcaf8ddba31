"""Numba code over plain arrays. docs/arithmetic.md derives the bounds that it relies on."""
