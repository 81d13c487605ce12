"""The solvers. Each holds its settings and starts a `Search`, which `train` advances."""
