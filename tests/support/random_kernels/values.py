"""Operations on data. None is undefined for any operand, and floats mostly stay small."""

import math

from .places import condition, dense_offsets, find_place, mask_for, positions, small_scalar
from .writer import BITS, MOST_ELEMENTS, is_float, is_fp8

COMBINERS = """
@triton.jit
def add(a, b):
    return a + b


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def lopsided(a, b):
    return b - a


@triton.jit
def best(a, i, b, j):
    return tl.where(a >= b, a, b), tl.where(a >= b, i, j)


@triton.jit
def both(a, i, b, j):
    return a + b, tl.where(i < j, i, j)


@triton.jit
def outer(a, i, b, j):
    return b, i
"""

_ON_NUMBERS = (
    *("{x} + {y}", "{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} * {y} + {z}", "tl.abs({x})"),
    *("tl.minimum({x}, {y})", "tl.maximum({x}, {y})", "tl.where({x} < {y}, {z}, {x})"),
)
_ON_FLOATS = (
    *("-{x}", "{x} * 0.375", "{x} / (tl.abs({y}) + 0.5)", "tl.fma({x}, {y}, {z})"),
    *("tl.clamp({x}, -1.5, 1.25)", "tl.maximum({x}, {y}, tl.PropagateNan.ALL)"),
)
_ON_WIDE_FLOATS = (
    *("tl.exp(-tl.abs({x}))", "tl.exp2(tl.minimum({x}, 2.0))", "tl.log(tl.abs({x}) + 0.5)"),
    *("tl.sqrt(tl.abs({x}))", "tl.rsqrt({x} * {x} + 1)", "tl.sin({x})", "tl.cos({x})"),
    *("tl.erf({x})", "tl.floor({x} * 3)", "tl.ceil({x})", "{x} % (tl.abs({y}) + 0.25)"),
)
_ON_BITS = "{x} & {y}", "{x} | {y}", "{x} ^ {y}", "~{x}"
_ON_INTEGERS = (
    *("{x} // (({y} & 15) + 1)", "{x} % (({y} & 63) + 2)", "{x} // 3", "{x} % 8", "{x} + 100"),
    *("{x} << ({y} & 7)", "{x} >> ({y} & 7)", "{x} * 5"),
)


def is_number(dtype):
    return dtype != "int1" and not is_fp8(dtype)


def converted(w, text, source, target):
    if source == target:
        return text
    if is_fp8(source):
        middle = w.choice(["float32", "float16", "bfloat16"])
        return converted(w, f"{text}.to(tl.{middle})", middle, target)
    if is_fp8(target):
        return f"{converted(w, text, source, 'float32')}.to(tl.{target})"
    if target == "int1":
        return f"({text} > 0)" if is_float(source) else f"(({text} & 3) != 0)"
    if is_float(source) and not is_float(target):
        text = f"tl.where(tl.abs({text}) < 7, tl.abs({text}) * 17, 5)"
        text = text if target.startswith("u") else f"({text} - 20)"
    elif is_float(target) and not is_float(source) and source != "int1":
        if BITS[target] < 32 or w.chance(0.5):
            return f"(({text} % 23).to(tl.{target}) * 0.125)"
        return f"({text}.to(tl.{target}) * {2.0 ** (2 - min(BITS[source], 32))})"
    return f"{text}.to(tl.{target})"


def _constant(w, dtype, shape):
    if is_fp8(dtype):
        return converted(w, _constant(w, "float32", shape), "float32", dtype)
    number = w.choice([0.0, 1.0, -0.75, 2.5] if is_float(dtype) else [0, 1, 1, 7, 100])
    return f"tl.full({list(shape)}, {number % 2 if dtype == 'int1' else number}, tl.{dtype})"


def spread(text, source, target):
    if source == target:
        return text
    if 0 < len(source) < len(target):
        text += f"[{'None, ' * (len(target) - len(source))}{', '.join(':' * len(source))}]"
    return f"tl.broadcast_to({text}, {list(target)})"


def _fitted(w, value, shape):
    """The value rearranged to a shape that broadcasts to this one, and that shape; or None."""
    own = value.shape
    if own == shape or not own:
        return value.name, own
    if sorted(own) == sorted(shape) and w.chance(0.8):
        axes = list(range(len(own)))
        while tuple(own[axis] for axis in axes) != shape:
            w.shuffle(axes)
        return f"tl.permute({value.name}, {axes})", shape
    for _ in range(6):
        part = tuple(w.choice([extent, extent, 1]) for extent in shape)
        if part and math.prod(part) == math.prod(own):
            return f"tl.reshape({value.name}, {list(part)})", part
    return None


def operand(w, dtype, shape, may_be_smaller=False):
    """An expression of this type, if possible from a value that nothing has used yet."""
    values = w.visible("values")
    unused = [value for value in values if not value.is_used]
    for attempt in range(5 if values and w.chance(0.85) else 0):
        value = w.recent(unused if unused and attempt < 2 else values)
        fitted = _fitted(w, value, shape)
        if fitted and (value.dtype == dtype or w.chance(0.5)) and (value.shape or w.chance(0.4)):
            value.use()
            text = converted(w, fitted[0], value.dtype, dtype)
            return text if may_be_smaller else spread(text, fitted[1], shape)
    if w.chance(0.15):
        return _constant(w, dtype, () if may_be_smaller else shape)
    if w.chance(0.12):
        text = f"tl.cast({dense_offsets(shape)} + {small_scalar(w).text}, tl.int32)"
        return converted(w, text, "int32", dtype)
    return load(w, find_place(w, dtype, shape, False)).use()


def subject(w, lowest_rank=0, suits=lambda dtype: True):
    """A value to work on."""
    known = [v for v in w.visible("values") if len(v.shape) >= lowest_rank and suits(v.dtype)]
    unused = [value for value in known if not value.is_used]
    if known and w.chance(0.8):
        return w.recent(unused if unused and w.chance(0.7) else known)
    return load(w, find_place(w, w.dtype(suits), w.shape(lowest_rank), False))


def load(w, place):
    dtype, arguments = place.buffer.dtype, [place.pointers]
    if mask := mask_for(w, place):
        is_tile = w.chance(0.25)
        arguments += (
            mask,
            operand(w, dtype, place.shape, True) if is_tile else _constant(w, dtype, ()),
        )
    return w.define(f"tl.load({', '.join(arguments)})", dtype, place.shape)


def store(w, place, text):
    w.line(f"tl.store({', '.join(filter(None, [place.pointers, text, mask_for(w, place)]))})")


def keep(w, value):
    """Stores a value where nothing else is stored, not even by another run of the same block."""
    out, trip, count = w.buffer("out", value.dtype), w.scope.trip, math.prod(value.shape)
    start = f"{out.name} + {out.high} + {trip.text} * {count}"
    out.high += count * (trip.high + 1) + w.choice([0, 0, 3])
    w.line(f"tl.store({start} + {dense_offsets(value.shape)}, {value.name})")


def changed(w, x, dtype, shape):
    """An elementwise expression of the variable x, of its type."""
    if is_fp8(dtype) or w.chance(0.12):
        return f"tl.where({condition(w, shape)}, {x}, {operand(w, dtype, shape, True)})"
    forms = _ON_BITS
    if is_float(dtype):
        forms = _ON_NUMBERS * 2 + _ON_FLOATS + _ON_WIDE_FLOATS * (BITS[dtype] >= 32)
    elif dtype != "int1":
        forms += _ON_NUMBERS + _ON_INTEGERS + ("tl.umulhi({x}, {y})",) * (dtype == "uint32")
    form = w.choice(forms)
    others = {name: operand(w, dtype, shape, True) for name in "yz" if f"{{{name}}}" in form}
    return f"({form.format(x=x, **others)}).to(tl.{dtype})"


def elementwise(w):
    x = subject(w)
    for _ in range(w.randint(1, 3)):
        x = w.define(changed(w, x.use(), x.dtype, x.shape), x.dtype, x.shape)


def comparison(w):
    x = subject(w, suits=is_number)
    sign = w.choice(["<", "<=", ">", ">=", "==", "!="])
    w.define(f"{x.use()} {sign} {operand(w, x.dtype, x.shape, True)}", "int1", x.shape)


def conversion(w):
    x = subject(w)
    if is_number(x.dtype) and is_float(x.dtype) and w.chance(0.2):
        dtype = f"int{BITS[x.dtype]}"  # the bits of a NaN are not defined
        text = f"tl.where({x.name} == {x.use()}, {x.name}.to(tl.{dtype}, bitcast=True), 1)"
    else:
        dtype = w.dtype() if w.chance(0.6) else w.choice(sorted(BITS))
        text = converted(w, x.use(), x.dtype, dtype)
    w.define(text, dtype, x.shape)


def _fold(w, x, function, axis, shape, more=""):
    """A reduction or a scan with a combiner of one operand or two."""
    if w.chance(0.5):
        combiner = w.choice(["add", "larger", "lopsided"])
        w.define(f"tl.{function}({x.use()}, {axis}, {combiner}{more})", x.dtype, shape)
        return
    dtype = w.dtype(is_number)
    operands = f"({x.use()}, {operand(w, dtype, x.shape)})"
    names, combiner = [w.name("v"), w.name("v")], w.choice(["best", "both", "outer"])
    w.line(f"{', '.join(names)} = tl.{function}({operands}, {axis}, {combiner}{more})")
    w.declare(names[0], x.dtype, shape)
    w.declare(names[1], dtype, shape)


def reduction(w):
    x = subject(w, 1, is_number)
    axis, keeps = w.randrange(len(x.shape)), w.chance(0.3)
    shape = (*x.shape[:axis], *[1] * keeps, *x.shape[axis + 1 :])
    name = w.choice(["sum", "sum", "max", "min", "argmax", "argmin", "reduce", "reduce", "reduce"])
    if name == "reduce":
        return _fold(w, x, name, axis, shape, f", keep_dims={keeps}")
    dtype = "int32" if name.startswith("arg") else x.dtype
    if dtype == x.dtype and not name.startswith("arg") and w.chance(0.2):
        axis, shape = None, (1,) * len(x.shape) * keeps
    w.define(f"tl.{name}({x.use()}, {axis}, keep_dims={keeps}).to(tl.{dtype})", dtype, shape)


def scan(w):
    x = subject(w, 1, is_number)
    axis, more = w.randrange(len(x.shape)), f", reverse={w.chance(0.3)}"
    if w.chance(0.6):
        return _fold(w, x, "associative_scan", axis, x.shape, more)
    w.define(f"tl.cumsum({x.use()}, {axis}{more}).to(tl.{x.dtype})", x.dtype, x.shape)


DOT_INPUTS = {
    "float32": ("float32", "float32", "float32", "float16", "float16", "bfloat16", "float8e5"),
    "float16": ("float16",),
    "float64": ("float64",),
    "int32": ("int8",),
}


def product(w, dtype, shape, accumulator):
    """The expression of a dot. The accumulator may be None."""
    *batch, m, n = shape
    k, inputs = w.extent(), w.choice(DOT_INPUTS[dtype])
    while math.prod(batch) * max(m, n) * k > MOST_ELEMENTS or math.prod(shape) * k > 2**16:
        k //= 2
    a, b = operand(w, inputs, (*batch, m, k)), operand(w, inputs, (*batch, k, n))
    return f"tl.dot({a}, {b}, {accumulator}, out_dtype=tl.{dtype})"


def dot(w):
    dtype, shape = w.pick({"float32": 6, "int32": 2, "float16": 1, "float64": 0.5}), w.shape(2)
    accumulator = operand(w, dtype, shape) if w.chance(0.5) else None
    x = w.define(product(w, dtype, shape, accumulator), dtype, shape)
    if is_float(dtype) and w.chance(0.5):
        w.define(f"{x.use()} * 0.125", dtype, shape)


def rearrangement(w):
    x = subject(w, 1)
    shape, rank, count = x.shape, len(x.shape), math.prod(x.shape)
    axis = w.randrange(rank)
    match w.choice(["permute", "permute", "reshape", "broadcast", "join", "split", "gather"]):
        case "permute" if rank > 1:
            axes = w.sample(range(rank), rank)
            w.define(f"tl.permute({x.use()}, {axes})", x.dtype, [shape[i] for i in axes])
        case "broadcast" if rank < 3 and count <= MOST_ELEMENTS // 64:
            axis = w.randint(0, rank)
            shape = [*shape[:axis], w.extent(), *shape[axis:]]
            w.define(f"tl.broadcast_to(tl.expand_dims({x.use()}, {axis}), {shape})", x.dtype, shape)
        case "join" if rank < 3 and count < MOST_ELEMENTS:
            w.define(f"tl.join({x.use()}, {operand(w, x.dtype, shape)})", x.dtype, (*shape, 2))
        case "split" if shape[-1] > 1:
            half = shape[:-1] if shape[-1] == 2 else (*shape[:-1], shape[-1] // 2)
            names = w.name("v"), w.name("v")
            w.line(f"{', '.join(names)} = tl.split(tl.reshape({x.use()}, {[*half, 2]}))")
            for name in names:
                w.declare(name, x.dtype, half)
        case "gather":
            extent = min(w.extent(), MOST_ELEMENTS * shape[axis] // count)
            result = (*shape[:axis], extent, *shape[axis + 1 :])
            indices = f"({operand(w, 'int32', result)} + {positions(result, axis)})"
            text = f"tl.gather({x.use()}, {indices} & {shape[axis] - 1}, {axis})"
            w.define(text, x.dtype, result)
        case _:
            shape = [1] * w.randint(1 + (count > 64), 3)
            while math.prod(shape) < count:
                shape[w.choice([i for i, extent in enumerate(shape) if extent < 64])] *= 2
            w.define(f"tl.reshape({x.use()}, {shape})", x.dtype, shape)
