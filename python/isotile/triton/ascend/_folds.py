"""Reductions and sorts, for tiles of any extents."""

import math
from typing import Any

from triton.language import core, standard

from ._tiles import (
    axis_of,
    builtin,
    filled,
    is_element,
    is_padded,
    plain,
    refuse_padding,
    seen_as,
    shape_of,
    with_padding,
)

_reduce, _pick_sum_dtype = core.reduce, standard._pick_sum_dtype


@builtin
def pick_sum_dtype(in_dtype: Any, dtype: Any, _semantic: Any = None) -> Any:
    """Triton-Ascend 3.2 adds up bfloat16 in float32, and kernels count on that precision."""
    if plain(dtype) is None and plain(in_dtype).is_bf16():
        return core.float32
    return _pick_sum_dtype(plain(in_dtype), plain(dtype))


def _neutral(combine: Any, dtype: Any) -> float | None:
    """What changes no result of one of Triton's own combiners. These maxima ignore a NaN."""
    is_float = dtype.is_floating()
    if combine is standard._sum_combine:
        return 0
    if combine is standard._elementwise_max:
        return math.nan if is_float else int(dtype.get_int_min_value())
    if combine is standard._elementwise_min:
        return math.nan if is_float else int(dtype.get_int_max_value())
    return None


class _SkipsPadding:
    """Stands in for the code generator, of which a reduction asks only the call of its combiner.
    The last value of each side says whether that side has met an element."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def call_JitFunction(self, combine: Any, args: list[Any], kwargs: Any) -> list[Any]:  # noqa: N802
        s, n = self._generator.semantic, len(args) // 2
        (*left, has_left), (*right, has_right) = args[:n], args[n:]
        results = self._generator.call_JitFunction(combine, left + right, kwargs)
        results = [results] if isinstance(results, core.tensor) else results
        chosen = [
            s.where(has_left, s.where(has_right, result, a), b)
            for result, a, b in zip(results, left, right, strict=True)
        ]
        return [*chosen, s.or_(has_left, has_right)]


@builtin
def reduce(
    input: Any,
    axis: Any,
    combine_fn: Any,
    keep_dims: Any = False,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    s, is_single = _semantic, isinstance(input, core.tensor)
    tiles = [input] if is_single else list(input)
    shape, n_results = shape_of(tiles[0]), len(tiles)
    if not is_padded(shape) or any(shape_of(x) != shape for x in tiles):
        return _reduce(input, axis, combine_fn, keep_dims, _semantic=s, _generator=_generator)
    axes = range(len(shape)) if plain(axis) is None else [axis_of("reduce", tiles[0], axis)]
    if (neutral := _neutral(combine_fn, tiles[0].dtype)) is not None:
        tiles = [filled(s, x, neutral, axes) for x in tiles]
    elif (mask := is_element(s, shape, axes)) is not None:
        tiles, _generator = [*tiles, mask], _SkipsPadding(_generator)
    wholes = tuple(map(with_padding, tiles))
    results = _reduce(wholes, axis, combine_fn, keep_dims, _semantic=s, _generator=_generator)
    kept = [1 if a in axes else n for a, n in enumerate(shape) if a not in axes or plain(keep_dims)]
    results = tuple(seen_as(x, kept) for x in list(results)[:n_results])
    return results[0] if is_single else results


@builtin
def greatest(
    input: Any,
    axis: Any = None,
    return_indices: Any = False,
    return_indices_tie_break_left: Any = True,
    keep_dims: Any = False,
    propagate_nan: Any = False,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    s, rest = _semantic, [axis, return_indices, return_indices_tie_break_left, keep_dims]
    result = _generator.call_JitFunction(standard.max, [input, *rest], {})
    asked = plain(propagate_nan)
    if not asked or asked == core.PropagateNan.NONE or not input.dtype.is_floating():
        return result
    is_nan = s.cast(s.not_equal(input, input), core.int32)
    found = _generator.call_JitFunction(standard.max, [is_nan, *rest], {})
    if not plain(return_indices):
        return s.where(s.not_equal(found, 0), s.make_scalar(math.nan, result.dtype), result)
    has_nan, nan = s.not_equal(found[0], 0), s.make_scalar(math.nan, result[0].dtype)
    return core.tuple([s.where(has_nan, nan, result[0]), s.where(has_nan, found[1], result[1])])


def _ordered(s: Any, bits: Any) -> Any:
    """Between the bits of floats and signed integers in the same order, in both directions."""
    return s.where(s.less_than(bits, 0), s.xor_(bits, bits.dtype.get_int_max_value()), bits)


@builtin
def sort(
    ptr: Any, dim: Any = -1, descending: Any = False, _semantic: Any = None, _generator: Any = None
) -> Any:
    axis = axis_of("sort", ptr, -1 if plain(dim) is None else dim)
    if axis != len(ptr.shape) - 1:
        raise ValueError(f"sort works along the last axis, and not along axis {axis}")
    s, keys, dtype, descending = _semantic, ptr, ptr.dtype, bool(plain(descending))
    if ptr.dtype.is_floating():  # Triton's network loses elements where it compares with a NaN
        dtype = core.get_int_dtype(dtype.primitive_bitwidth, signed=True)
        greatest_key = s.make_scalar(dtype.get_int_max_value(), dtype)
        keys = s.where(s.not_equal(ptr, ptr), greatest_key, _ordered(s, s.bitcast(ptr, dtype)))
    last = dtype.get_int_min_value() if descending else dtype.get_int_max_value()
    whole = with_padding(filled(s, keys, last, [axis]))
    result = _generator.call_JitFunction(standard.sort, [whole], {"descending": descending})
    result = seen_as(result, shape_of(ptr))
    return s.bitcast(_ordered(s, result), ptr.dtype) if ptr.dtype.is_floating() else result


@builtin
def topk(x: Any, *args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> Any:
    refuse_padding("topk", shape_of(x))
    return _generator.call_JitFunction(standard.topk, [x, *args], kwargs)
