"""TileLang's elementwise functions, by their names in TIR. The fast forms are the precise ones."""

import functools
import math
from collections.abc import Callable

from ._lanes import Lanes, Tile, is_integer, n_bits

Function = Callable[..., Tile]


def _binary(name: str) -> Function:
    return lambda s, x, y: s.binary(name, x, y)


def _in_floats(compute: Function) -> Function:
    """Narrow floats are rounded only once, at the end."""

    def widened(s: Lanes, *tiles: Tile) -> Tile:
        dtype = "float64" if tiles[0].dtype == "float64" else "float32"
        return compute(s, *(s.cast(tile, dtype) for tile in tiles))

    return widened


def _operation(name: str) -> Function:
    return _in_floats(lambda s, *tiles: s.apply(name, tiles))


def _elementary(name: str) -> Function:
    return _in_floats(lambda s, *tiles: s.apply("math", tiles, text=name))


def _reciprocal(s: Lanes, x: Tile) -> Tile:
    return s.binary("div", s.constant(1, x.dtype), x)


def _sigmoid(s: Lanes, x: Tile) -> Tile:
    return _reciprocal(s, s.binary("add", s.apply("math", [s.apply("neg", [x])], text="exp"), 1))


def _copy_sign(s: Lanes, x: Tile, y: Tile) -> Tile:
    size = s.apply("abs", [x])
    is_negative = s.binary("lt", s.reinterpret(y, f"int{n_bits(y.dtype)}"), 0)
    return s.select(is_negative, s.apply("neg", [size]), size)


def _integer_power(s: Lanes, x: Tile, exponent: Tile) -> Tile:
    if exponent.known is None or not 0 <= exponent.known <= 64:
        return _elementary("pow")(s, x, exponent)
    factors = [x] * exponent.known or [s.constant(1, x.dtype)]
    return functools.reduce(functools.partial(s.binary, "mul"), factors)


def _leading_zeros(s: Lanes, x: Tile) -> Tile:
    x = s.reinterpret(x, f"uint{n_bits(x.dtype)}")
    for power in range(n_bits(x.dtype).bit_length() - 1):
        x = s.binary("or", x, s.binary("shr", x, 1 << power))
    return s.apply("popcount", [s.binary("xor", x, -1)])


def _shift(name: str) -> Function:
    return lambda s, x, count: s.binary(name, x, s.cast(count, x.dtype))


def absolute(s: Lanes, x: Tile) -> Tile:
    return x if is_integer(x.dtype) and x.range[0] >= 0 else s.apply("abs", [x])


_ELEMENTARY = (
    *("exp", "exp2", "exp10", "log", "log2", "log10", "log1p", "erf", "pow", "hypot", "ldexp"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "trunc", "nearbyint"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_FAST = "exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan"
_reciprocal_root = _in_floats(lambda s, x: _reciprocal(s, s.apply("sqrt", [x])))

FUNCTIONS: dict[str, Function] = {
    **{name: _elementary(name) for name in _ELEMENTARY},
    **{f"__{name}": _elementary(name) for name in _FAST},
    **{name: _operation(name) for name in ("sqrt", "floor", "ceil", "fma")},
    **{f"bitwise_{name}": _binary(name) for name in ("and", "or", "xor")},
    **{f"ieee_{name}": _binary(name) for name in ("add", "sub", "mul")},
    **dict.fromkeys(["rsqrt", "ieee_frsqrt"], _reciprocal_root),
    **dict.fromkeys(["fast_rcp", "ieee_frcp"], _in_floats(_reciprocal)),
    **dict.fromkeys(["likely", "__ldg", "ignore_loop_partition"], lambda s, x: x),
    "bitwise_not": lambda s, x: s.binary("xor", x, -1),
    "clz": _leading_zeros,
    "copysign": _in_floats(_copy_sign),
    "fabs": absolute,
    "fmod": _binary("rem"),
    "fmul": _binary("mul"),
    "ieee_fdiv": _binary("div"),
    "ieee_fmaf": _operation("fma"),
    "ieee_fsqrt": _operation("sqrt"),
    "isfinite": _in_floats(lambda s, x: s.binary("lt", absolute(s, x), math.inf)),
    "isinf": _in_floats(lambda s, x: s.binary("eq", absolute(s, x), math.inf)),
    "isnan": lambda s, x: s.binary("ne", x, x),
    "max_nan": _operation("maximum"),
    "min_nan": _operation("minimum"),
    "popcount": lambda s, x: s.apply("popcount", [x]),
    "pow_of_int": _integer_power,
    "round": _elementary("rint"),
    "round_ties_away_from_zero": _elementary("round"),
    "shift_left": _shift("shl"),
    "shift_right": _shift("shr"),
    "sigmoid": _in_floats(_sigmoid),
}
