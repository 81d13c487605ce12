"""The command's options as settings: the defaults that depend on others, and the refusals."""

from backpass.common import checks
from backpass.common.errors import InputError
from backpass.lab.settings import CODINGS, Settings
from backpass.training.tracing import Layers

MOST_HIDDEN, MOST_EPOCHS = 1000, 10**12
NEVER_NEGATIVE = "logistic", "relu", "silu"  # SiLU dips only to −0.28


def hidden_units(hidden: int | None, start: Layers | None) -> int:
    units = len(start[0][1]) if start else 2
    if start and hidden not in (None, units):
        raise InputError(f"--hidden is {hidden}, but the weights have {units} hidden units")
    return units if hidden is None else hidden


def output_and_coding(activation: str, output: str | None, coding: str | None) -> tuple[str, str]:
    """Every unit has the same activation if it is a sigmoid. The targets suit the output."""
    if output is None and activation in ("tanh", "logistic"):
        output = activation
    coding = coding or ("01" if output in NEVER_NEGATIVE else "pm1")
    return output or ("logistic" if coding == "01" else "tanh"), coding


def check(settings: Settings) -> None:
    checks.whole("--seed", settings.seed, least=0)
    checks.number("--theta", settings.theta, zero=True)
    checks.number("--momentum", settings.momentum, zero=True, below=1)
    for option, value in (("--eta", settings.rate), ("--a", settings.a), ("--b", settings.b)):
        checks.number(option, value, below=1e6)
    if settings.batch_size is not None:
        checks.whole("--batch-size", settings.batch_size)
    for option, value, most in (
        ("--hidden", settings.hidden[0], MOST_HIDDEN),
        ("--epochs", settings.epochs, MOST_EPOCHS),
    ):
        checks.whole(option, value)
        if value > most:
            raise InputError(f"{option} must be at most {most:,}, not {value:,}")
    if (settings.a, settings.b) != (1, 1) and "tanh" not in (settings.activation, settings.output):
        raise InputError("--a and --b are the constants of a*tanh(b*x), and no unit here is tanh")
    if settings.a < 1 and settings.output == "tanh":
        raise InputError(f"--a must be at least 1, to reach the targets, not {settings.a:g}")
    if settings.output in NEVER_NEGATIVE and CODINGS[settings.coding][0] < 0:
        raise InputError(
            f"{settings.output} outputs cannot reach the target -1; "
            "give --coding 01, or --output-activation tanh"
        )
