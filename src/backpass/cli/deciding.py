"""The option `--threshold`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from backpass.common.errors import InputError

if TYPE_CHECKING:
    from backpass.model.ensemble import Model

RULES = "balanced", "f1"

Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Call a row positive from this probability.  [default: the model's]"),
]


def rule(text: str | None) -> float | str | None:
    """What `train` was given: a probability, or how to choose one."""
    if text is None or text.lower() in RULES:
        return text and text.lower()
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise InputError(f"--threshold takes a probability from 0 to 1, balanced or f1; not {text!r}")


def with_threshold(model: Model, threshold: float | None) -> Model:
    from msgspec.structs import replace

    if threshold is None:
        return model
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold takes a probability from 0 to 1, not {threshold:g}")
    if getattr(model.task, "positive", None) is None:
        raise InputError(
            "--threshold needs a model of two classes that names the positive one, as those "
            "from backpass train do"
        )
    return replace(model, task=replace(model.task, threshold=threshold))
