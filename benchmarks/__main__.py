import argparse
import importlib
import os

# Some machines pin OpenBLAS to an old kernel, which would handicap the peers.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

SUITES = [
    "epochs",
    "commands",
    "solvers",
    "predict",
    "playground",
    "scaling",
    "lookup",
    "estimators",
    "accuracy",
    "boosters",
    "budget",
    "ingredients",
    "intervals",
    "dependence",
    "chips",
]

parser = argparse.ArgumentParser("python -m benchmarks", description="Race backpass and its peers.")
parser.add_argument("suite", nargs="?", default="epochs", choices=SUITES)
parser.add_argument("only", nargs="*", help="run just the cases whose names contain one of these")
arguments = parser.parse_args()
importlib.import_module(f"benchmarks.{arguments.suite}").main(
    lambda name: not arguments.only or any(part in name for part in arguments.only)
)
