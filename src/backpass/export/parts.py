"""What the two formats have in common."""

from typing import Any, NamedTuple, Self

MOST_LISTED = 40  # inputs, in the text on how to call an export


class Export(NamedTuple):
    content: bytes
    usage: str


class Symbol:
    """A value in the exported code. Arithmetic on it has `code` write that arithmetic out."""

    def __init__(self, code: Any, name: str) -> None:
        self.code, self.name = code, name

    def _with(self, operator: str, other: Any) -> Self:
        return type(self)(self.code, self.code.arithmetic(self, operator, other))

    def __add__(self, other: Any) -> Self:
        return self._with("+", other)

    def __sub__(self, other: Any) -> Self:
        return self._with("-", other)

    def __mul__(self, other: Any) -> Self:
        return self._with("*", other)

    def __neg__(self) -> Self:
        return self * -1.0

    def __rsub__(self, other: Any) -> Self:
        return (-self)._with("+", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Self:
        return self._with("/", other)


class Names(set[str]):
    def claim(self, wanted: str) -> str:
        """That name or, if it is taken, the first of name_2, name_3, ... that is not."""
        name, count = wanted, 1
        while name in self:
            count += 1
            name = f"{wanted}_{count}"
        self.add(name)
        return name
