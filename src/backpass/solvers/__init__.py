"""Solvers are small frozen values. Each starts a `Search`, which `train` moves along."""
