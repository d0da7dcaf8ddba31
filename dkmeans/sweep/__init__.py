"""Sweeps over k: the gap statistic, the other criteria, and the choice that they lead to."""
