"""Unattended runs: job files, and the clusters that they run on."""
