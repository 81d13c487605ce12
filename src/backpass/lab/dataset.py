"""The data of an experiment, before any scaling or coding."""

from dataclasses import dataclass

from backpass.common.checks import Floats
from backpass.tables.columns import Column

Label = str | float


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    inputs: tuple[str, ...]
    X: Floats  # rows × inputs
    y: Floats  # each row's index in `classes` or, if there are none, its numeric target
    classes: tuple[Label, ...] = ()
    target: str = "class"
    about: str = ""
    columns: tuple[Column, ...] = ()  # the inputs as table columns, for writing a model file
    notes: tuple[str, ...] = ()  # what was assumed in reading it, or is suspect
    added: int = 0  # how many of the last rows the user added by clicking

    @property
    def class_names(self) -> list[str]:
        return [
            label if isinstance(label, str) else f"{self.target} {label}".replace(" -", " −")
            for label in self.classes
        ]
