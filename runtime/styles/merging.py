"""Making one code of several, by the rules in an engine's signature."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from runtime.engine.signature import CodeField, Signature
from runtime.errors import StyleError
from runtime.styles.description import Code


def fits(signature: Signature, code: Code) -> bool:
    """Whether the frame graph takes this code."""
    if code.keys() != signature.code.keys():
        return False
    lengths: dict[str, int] = {}
    for name, field in signature.code.items():
        if code[name].ndim != len(field.shape):
            return False
        for axis, length in zip(field.shape, code[name].shape, strict=True):
            if isinstance(axis, int):
                if length != axis:
                    return False
                continue
            least, _, greatest = signature.axes[axis]
            if not least <= length <= greatest or lengths.setdefault(axis, length) != length:
                return False
    return True


def blend_codes(signature: Signature, codes: Sequence[Code], weights: Sequence[float]) -> Code:
    shares = np.array(weights) / max(weights)
    shares /= shares.sum()
    return {
        name: _blend_field(field, [code[name] for code in codes], shares).astype(np.float32)
        for name, field in signature.code.items()
    }


def palette_code(signature: Signature, codes: Sequence[Code], entries: Sequence[list[int] | None]) -> Code:
    """The chosen palette entries of each code, with the mean of whatever is not part of a palette."""
    fields = {name: field for name, field in signature.code.items() if field.palette}
    if not fields:
        raise StyleError("This engine's model has no palette. Use a Blend, or a model that has one.")
    first = next(iter(fields))
    if any(len(code[first]) > 1 for code in codes):
        raise StyleError("This engine cannot draw a Palette from a Blend. Put the Palette inside the Blend.")
    chosen = [_checked_entries(code[first].shape[1], asked) for code, asked in zip(codes, entries, strict=True)]
    picks = [(style, entry) for style, numbers in enumerate(chosen) for entry in numbers]
    length = fields[first].shape[1]
    if isinstance(length, int):
        if max(len(codes), sum(len(asked) for asked in entries if asked)) > length:
            raise StyleError(f"This engine's palette holds {length} entries. Choose fewer styles or entries.")
        picks = _dealt(chosen, entries, length)
    else:
        picks = list(islice(cycle(picks), max(len(picks), signature.axes[length][0])))
    return {
        name: np.stack([codes[style][name][:, entry] for style, entry in picks], axis=1)
        if name in fields
        else np.mean([code[name] for code in codes], axis=0)
        for name in signature.code
    }


def _blend_field(field: CodeField, values: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    weighted = list(zip(values, shares, strict=True))
    match field.blend:
        case "average":
            return np.sum([value * share for value, share in weighted], axis=0)
        case "join":
            return np.concatenate(values, axis=1)
        case "bias":
            return np.concatenate([value + np.log(max(share, 1e-30)) for value, share in weighted], axis=1)
        case "weight":
            values = [value * share for value, share in weighted]
    if values[0].ndim == 1:
        return np.concatenate(values)
    longest = max(value.shape[1] for value in values)
    gaps = [[(0, 0), (0, longest - value.shape[1])] + [(0, 0)] * (value.ndim - 2) for value in values]
    return np.concatenate([np.pad(v, gap, constant_values=field.fill) for v, gap in zip(values, gaps, strict=True)])


def _checked_entries(count: int, asked: list[int] | None) -> list[int]:
    if asked and max(asked) >= count:
        raise StyleError(f"There is no palette entry {max(asked)}: this engine's run from 0 to {count - 1}.")
    return asked or list(range(count))


def _dealt(chosen: list[list[int]], asked: Sequence[list[int] | None], length: int) -> list[tuple[int, int]]:
    """One entry from each style in turn, repeated to fill a palette of fixed length."""
    turns = sorted((turn, style) for style, numbers in enumerate(chosen) for turn in range(len(numbers)))
    # Every style's first entry, and every entry asked for by number, has a place before the rest.
    kept = sorted(sorted(turns, key=lambda place: place[0] > 0 and asked[place[1]] is None)[:length])
    return list(islice(cycle([(style, chosen[style][turn]) for turn, style in kept]), length))
