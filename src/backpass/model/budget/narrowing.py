"""An encoding with only some of its features, which still takes the same columns."""

from collections.abc import Collection

from msgspec.structs import replace

from backpass.model.blocks import AnyBlock, Category, Flag, Periodic
from backpass.model.encoding import Encoding
from backpass.model.inputs import CategoryInput


def narrowed(encoding: Encoding, features: Collection[int]) -> Encoding:
    """For an encoding without grids. A sine and its cosine stay together."""
    inputs = [_with(e, []) if isinstance(e, CategoryInput) else e for e in encoding.inputs]
    found: list[AnyBlock] = []
    wanted = set(features)
    for block, part in zip(encoding.blocks, encoding.slices, strict=True):
        if not (kept := [n for n in range(part.stop - part.start) if part.start + n in wanted]):
            continue
        if isinstance(block, Flag):
            block = replace(block, values=tuple(block.values[n] for n in kept))
        elif isinstance(block, Periodic):
            pairs = sorted({n // 2 for n in kept})
            block = replace(block, periods=tuple(block.periods[n] for n in pairs))
        elif isinstance(block, Category):
            each = encoding.inputs[block.column]
            if isinstance(each, CategoryInput) and each.levels:
                inputs[block.column], block = _fewer_levels(each, block, kept)
        found.append(block)
    return Encoding.of(inputs, found)


def _fewer_levels(
    each: CategoryInput, block: Category, kept: list[int]
) -> tuple[CategoryInput, Category]:
    """One level without a feature keeps its name. Several are pooled, along with unseen ones."""
    names = [each.levels[n] for n in kept]
    others = [level for level in each.levels if level not in names]
    if len(others) <= 1 and sum(block.shares) > 1 - 1e-9:
        shares = tuple(block.shares[n] for n in kept)
        return _with(each, names + others), replace(block, shares=shares)
    return _with(each, names), replace(block, shares=(0.0,) * len(kept))


def _with(each: CategoryInput, names: list[str]) -> CategoryInput:
    """With these levels, and still expecting a gap if it did."""
    levels = tuple(dict.fromkeys([*names, *({""} & {*each.levels})]))
    return replace(each, levels=levels).first(len(levels))
