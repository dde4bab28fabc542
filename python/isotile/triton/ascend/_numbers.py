"""Functions of single numbers: Triton-Ascend's also take narrow floats, and its casts saturate."""

from collections.abc import Callable
from typing import Any

from triton.language import core, math
from triton.language.extra.cuda import libdevice as cuda

from ._tiles import builtin, plain


def _widened(function: Any, name: str = "") -> Callable[..., Any]:
    """Computes narrow floats in float32, and rounds once."""

    def call(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        types = set()

        def widen(x: Any) -> Any:
            if not isinstance(x, core.tensor) or not x.dtype.is_floating():
                return x
            types.add(x.dtype)
            return _semantic.cast(x, core.float32) if x.dtype.primitive_bitwidth < 32 else x

        kwargs = {key: widen(x) for key, x in kwargs.items()}
        result = function(*map(widen, args), **kwargs, _semantic=_semantic)
        has_one_type = len(types) == 1 and result.dtype.is_floating()
        return _semantic.cast(result, types.pop()) if has_one_type else result

    call.__name__ = call.__qualname__ = name or function.__name__
    return builtin(call)


def _reciprocal(arg0: Any, _semantic: Any) -> Any:
    return _semantic.truediv(1.0, _semantic.to_tensor(arg0))


def _relu(arg0: Any, _semantic: Any) -> Any:
    return core.maximum(arg0, 0.0, core.PropagateNan.ALL, _semantic=_semantic)


def _ilogb(arg0: Any, _semantic: Any) -> Any:
    return _semantic.cast(cuda.ilogb(arg0, _semantic=_semantic), _semantic.to_tensor(arg0).dtype)


def _signbit(arg0: Any, _semantic: Any) -> Any:
    return _semantic.not_equal(cuda.signbit(arg0, _semantic=_semantic), 0)


def _is_finite(x: Any, _semantic: Any) -> Any:
    return _semantic.less_than(math.abs(x, _semantic=_semantic), float("inf"))


# Those of triton.language, for which stock Triton wants float32 or float64.
MATH = {
    name: _widened(getattr(math, name))
    for name in (
        *("exp", "exp2", "log", "log2", "cos", "sin", "sqrt", "sqrt_rn", "rsqrt", "div_rn"),
        *("erf", "floor", "ceil"),
    )
}

_AS_IN_CUDA = (
    *("log1p", "log10", "expm1", "fast_expf", "pow", "ldexp", "hypot", "fmod", "fast_dividef"),
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erfinv", "lgamma", "cyl_bessel_i0", "round", "trunc", "rint", "nearbyint", "copysign"),
    *("isnan", "isinf"),
)
_OTHERS = {
    "gamma": cuda.tgamma,
    "reciprocal": _reciprocal,
    "relu": _relu,
    "ilogb": _ilogb,
    "signbit": _signbit,
    "isfinited": _is_finite,
    "finitef": _is_finite,
}
LIBDEVICE = {
    **MATH,
    **{name: _widened(getattr(cuda, name)) for name in _AS_IN_CUDA},
    **{name: _widened(function, name) for name, function in _OTHERS.items()},
    # These would mean something else in a wider type.
    **{name: getattr(cuda, name) for name in ("nextafter", "float_as_int")},
    **{name: getattr(math, name) for name in ("umulhi", "fdiv", "fma", "abs")},
}


def _saturated(s: Any, x: Any, dtype: Any) -> Any:
    if x.dtype.is_floating():  # which saturates by itself at 32 and 64 bits
        x = s.cast(x, core.float32) if x.dtype.primitive_bitwidth < 32 else x
        x = s.cast(x, dtype if dtype.primitive_bitwidth >= 32 else core.int32)
    if (lowest := dtype.get_int_min_value()) > x.dtype.get_int_min_value():
        x = s.maximum(x, s.make_scalar(lowest, x.dtype), core.PropagateNan.NONE)
    if (highest := dtype.get_int_max_value()) < x.dtype.get_int_max_value():
        x = s.minimum(x, s.make_scalar(highest, x.dtype), core.PropagateNan.NONE)
    return x


@builtin
def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: Any = None,
    bitcast: Any = False,
    overflow_mode: Any = None,
    _semantic: Any = None,
) -> Any:
    if (mode := plain(overflow_mode)) not in (None, "trunc", "saturate"):
        raise ValueError(f'overflow_mode must be "trunc" or "saturate", not {mode!r}')
    if mode == "saturate" and not plain(bitcast):
        input, target = _semantic.to_tensor(input), plain(dtype).scalar
        if target.is_int() and not target.is_bool() and not input.dtype.is_ptr():
            input = _saturated(_semantic, input, target)
    return core.cast(input, dtype, fp_downcast_rounding, bitcast, _semantic=_semantic)
