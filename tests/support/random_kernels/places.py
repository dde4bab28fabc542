"""Pointers and masks. The range of every index is known, so no active lane leaves its buffer."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .writer import Buffer, Index

I32_END = 2**31


@dataclass(eq=False)
class Place:
    """The pointers `base + variable`, or just `variable`, which may be moved."""

    buffer: Buffer
    shape: tuple
    variable: str
    base: str | None
    mask: str | None  # without which the pointers must not be used
    is_distinct: bool  # no two active lanes are equal, so it can be stored to
    is_wide: bool  # the variable is not of i32

    @property
    def pointers(self):
        return f"{self.base} + {self.variable}" if self.base else self.variable


class Axis(NamedTuple):
    index: Index
    is_distinct: bool = True
    mask: str | None = None


def along(text, axis, rank):
    """A vector as one axis of a tile."""
    if rank == 1:
        return text
    return f"{text}[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"


def positions(shape, axis):
    return along(f"tl.arange(0, {shape[axis]})", axis, len(shape))


def dense_offsets(shape):
    terms = [f"{positions(shape, i)} * {math.prod(shape[i + 1 :])}" for i in range(len(shape))]
    return f"({' + '.join(terms) or 0})"


def small_scalar(w):
    """From a parameter, the program's id, a loop's counter or the data."""
    integers = [v for v in w.visible("values") if not v.shape and "int" in v.dtype]
    if integers and w.chance(0.2):
        return Index(f"({w.recent(integers).use()}.to(tl.int32) & 7)", 0, 7)
    if w.chance(0.4):
        n = w.choice([0, 0, 1, 2, 3, 5, 16, -1, -3])
        return Index(w.number(n), n, n)
    return w.recent(w.visible("indices"))


def _shifted(w, x, extent):
    by, factor = small_scalar(w), w.choice([1, 1, extent, -1])
    ends = by.low * factor, by.high * factor
    return Index(f"({x.text} + {by.text} * {factor})", x.low + min(ends), x.high + max(ends))


def _limit(w, x):
    """Mostly cuts the range, and often at its very end."""
    return w.choice(
        [w.randint(x.low, x.high + 1), w.randint(x.low, x.high + 1), x.high, x.high + 1]
    )


def _bent(w, axis, extent, must_be_distinct):
    """One more operation on an index."""
    x, is_distinct, mask = axis
    text, low, high = x
    kinds = {"shift": 5, "reverse": 2, "scale": 2, "rotate": 2, "narrow": 1, "xor": 0.5, "cut": 3}
    if not must_be_distinct:
        kinds |= {"rest": 2, "quotient": 2, "clamp": 2, "select": 1, "gather": 1}
    n = _limit(w, x)
    match w.pick(kinds):
        case "shift":
            x = _shifted(w, x, extent)
        case "reverse":
            x = Index(f"({w.number(high)} - {text})", 0, high - low)
        case "scale" if high - low < 200:
            k = w.choice([2, 2, 3, 4, -1, -2])
            scaled = f"<< {k // 2}" if k in (2, 4) and w.chance(0.3) else f"* {w.number(k)}"
            x = Index(f"({text} {scaled})", *sorted([low * k, high * k]))
        case "rotate" if low >= 0:
            n = high - low + 1 + w.choice([0, 0, 1, 7])
            x = Index(f"({text} % {w.number(n)})", 0, n - 1)
        case "narrow" if high - low < 256:
            dtype, least = w.choice([("int8", -128), ("uint8", 0)])
            start = least + 256 - _limit(w, x)
            x = Index(
                f"({text} + {w.number(start)}).to(tl.{dtype}).to(tl.int32)", least, least + 255
            )
        case "xor" if low >= 0:
            x = Index(f"({text} ^ {w.number(w.randint(1, 7))})", 0, high | 7)
        case "cut" if not mask and w.chance(0.7):
            mask, x = f"({text} < {w.number(n)})", Index(text, low, max(low, n - 1))
        case "cut" if not mask:
            mask, x = f"({text} >= {w.number(n)})", Index(text, min(n, high), high)
        case "rest":
            n = max(abs(n), 1)
            x = Index(f"({text} % {w.number(n)})", 1 - n if low < 0 else 0, n - 1)
            is_distinct = False
        case "quotient":
            n = w.choice([2, 3, extent, 2 * extent, max(abs(n), 1)])
            x, is_distinct = Index(f"({text} // {w.number(n)})", low // n, -(-high // n)), False
        case "clamp":
            name, limit = w.choice([("minimum", min), ("maximum", max)])
            x = Index(f"tl.{name}({text}, {w.number(n)})", limit(low, n), limit(high, n))
            is_distinct = False
        case "select":
            text = f"tl.where({text} {w.choice(['<', '<', '>='])} {w.number(n)}, {text}, 0)"
            x, is_distinct = Index(text, min(low, 0), max(high, 0)), False
        case "gather":
            table = w.buffer("in", "int32")
            table.reach(low, high)
            masking = f", {mask}, 0" if mask else ""
            x, is_distinct = Index(f"(tl.load({table.name} + {text}{masking}) & 31)", 0, 31), False
    return Axis(x, is_distinct, mask)


def _axis(w, shape, axis, must_be_distinct):
    start = w.choice([0, 0, 0, 0, 3])
    text = f"tl.arange({start}, {start + shape[axis]})"
    is_early = w.chance(0.3)
    if is_early:
        text = along(text, axis, len(shape))
    found = Axis(Index(text, start, start + shape[axis] - 1))
    for _ in range(w.pick({0: 4, 1: 4, 2: 2, 3: 1})):
        found = _bent(w, found, shape[axis], must_be_distinct)
    if is_early:
        return found
    index = found.index._replace(text=along(found.index.text, axis, len(shape)))
    return Axis(index, found.is_distinct, found.mask and along(found.mask, axis, len(shape)))


def _terms(w, shape, must_be_distinct):
    """The offsets along each axis. Each stride steps over the whole of the axes within it."""
    order = list(reversed(range(len(shape))))
    if w.chance(0.25):
        w.shuffle(order)
    is_plain, span, terms = w.chance(0.25), 1, []
    for i in order:
        axis = Axis(Index(positions(shape, i), 0, shape[i] - 1))
        if not is_plain and span < 20000:
            axis = _axis(w, shape, i, must_be_distinct)
        text, low, high = axis.index
        stride = span + w.choice([0, 0, 0, 1, 5]) * (span > 1)
        if not must_be_distinct and w.chance(0.1):
            stride, axis = w.choice([0, 1, 2]), axis._replace(is_distinct=False)
        stride *= -1 if w.chance(0.07) else 1
        span += abs(stride) * (high - low)
        index = Index(f"{text} * {w.number(stride)}", *sorted([low * stride, high * stride]))
        terms.append(axis._replace(index=index))
    return terms[::-1]


def _overflowing(w, base, offsets, masks):
    """Moves the offsets across the end of i32. The lanes on one side of it point far away."""
    n = min(max(_limit(w, offsets), 2), 2**20)
    moved = w.let("o", f"{offsets.text} + {w.number(I32_END - n)}")
    kind = w.choice(["before", "behind", "back"])
    if kind == "back":
        return base, f"({moved} - {w.number(I32_END - n)})"
    masks.append(f"({moved} {'>= 0' if kind == 'before' else '< 0'})")
    return f"({base} + {w.number(n - I32_END if kind == 'before' else n + I32_END)})", moved


def _base(w, buffer):
    start = small_scalar(w) if w.chance(0.5) else Index("0", 0, 0)
    name, shift = buffer.name, 0
    if buffer.role == "work" and w.chance(0.4):
        if buffer.alias is None:
            buffer.alias = w.choice([0, 0, 1, -1, 4, 16, -16])
        name, shift = f"{name}_alias", buffer.alias
    return Index(f"({name} + {start.text})", start.low + shift, start.high + shift)


def new_place(w, buffer, shape, must_be_distinct):
    start = _base(w, buffer)
    terms = _terms(w, shape, must_be_distinct)
    texts = [term.index.text for term in terms] or ["tl.full([], 0, tl.int32)"]
    low, high = sum(t.index.low for t in terms), sum(t.index.high for t in terms)
    masks = [term.mask for term in terms if term.mask]
    base, offsets = start.text, f"({' + '.join(texts)})"
    kind = w.pick({"sum": 8, "steps": 4, "i64": 2, "far": 1, "overflow": 1.5, "wild": 0.5})
    if kind == "steps":
        base, offsets = " + ".join([base, *texts[:-1]]), texts[-1]
        base, offsets = None, f"{base} + {offsets}"
    elif kind == "i64":
        offsets = " + ".join(f"({text}).to(tl.int64)" for text in texts)
    elif kind == "far":
        far = w.choice([2**32, 2**40 + 1, -(2**33)])
        base, offsets = f"({base} - {w.number(far)})", f"{offsets}.to(tl.int64) + {w.number(far)}"
    elif kind == "overflow":
        base, offsets = _overflowing(w, base, Index(offsets, low, high), masks)
    elif kind == "wild":
        masks.append(w.let("m", condition(w, shape)))
        offsets = f"tl.where({masks[-1]}, {offsets}, {I32_END - 1})"
    if base and (kind == "overflow" or w.chance(0.6)):
        base, offsets = None, f"{base} + ({offsets})"
    buffer.reach(start.low + low, start.high + high)
    place = Place(
        buffer,
        shape,
        w.let("p", offsets),
        base and w.let("b", base),
        w.let("m", " & ".join(masks)) if masks else None,
        all(term.is_distinct for term in terms),
        kind in ("i64", "far"),
    )
    w.scope.places.append(place)
    return place


def _comparison(w, shape):
    axis = w.randrange(len(shape))
    x = _axis(w, shape, axis, True).index if w.chance(0.4) else None
    x = x or _shifted(w, Index(positions(shape, axis), 0, shape[axis] - 1), shape[axis])
    text, n = x.text, _limit(w, x)
    if w.chance(0.2):
        text += f".to(tl.{w.choice(['int64', 'int64', 'uint32', 'int16', 'uint64'])})"
        return f"({text} < tl.cast({w.number(n)}, {text.rpartition('(')[2]})"
    if w.chance(0.7):
        forms = "({0} < {1})", "({0} <= {1})", "({1} > {0})", "({0} - {1} < 0)"
        return w.choice(forms).format(text, w.number(n))
    return f"({text} {w.choice(['>=', '>'])} {w.number(x.low + x.high - n)})"


def condition(w, shape):
    """A mask that broadcasts to the shape, and is true more often than not."""
    flags = [v for v in w.visible("values") if v.dtype == "int1" and v.shape in (shape, ())]
    if flags and w.chance(0.2):
        return w.recent(flags).use()
    if not shape or w.chance(0.08):
        x = w.recent(w.visible("indices"))
        return (
            f"({x.text} {w.choice(['!=', '!=', '<=', '>='])} {w.number(w.randint(x.low, x.high))})"
        )
    one, other = (positions(shape, w.randrange(len(shape))) for _ in range(2))
    match w.pick({"side": 8, "and": 5, "or": 1, "not": 0.5, "diagonal": 1.5, "comb": 1}):
        case "side":
            return _comparison(w, shape)
        case "and":
            return f"({_comparison(w, shape)} & {condition(w, shape)})"
        case "or":
            return f"({_comparison(w, shape)} | {condition(w, shape)})"
        case "not":
            return f"(~{_comparison(w, shape)})"
        case "diagonal":
            return f"({one} + {small_scalar(w).text} >= {other})"
    return f"(({one} + {other}) % {w.number(3)} != 1)"


def find_place(w, dtype, shape, is_written):
    """Often one that was used before, so that accesses overlap."""
    known = [
        place
        for place in w.visible("places")
        if (place.buffer.dtype, place.shape) == (dtype, shape)
        and (not is_written or (place.is_distinct and place.buffer.role == "work"))
    ]
    if known and w.chance(0.5):
        return w.recent(known)
    role = "work" if is_written or w.chance(0.6) else "in"
    return new_place(w, w.buffer(role, dtype), shape, is_written or w.chance(0.4))


def mask_for(w, place):
    masks = [place.mask, condition(w, place.shape) if w.chance(0.4) else None]
    return " & ".join(filter(None, masks)) or None


def advance(w, place):
    step = small_scalar(w)
    factor = w.choice([1, 1, 2, *place.shape[-1:]])
    text, most = f"{step.text} * {factor}", max(-step.low, step.high, 0) * factor
    if place.shape and not place.is_distinct and w.chance(0.3):
        text, most = positions(place.shape, 0), place.shape[0]
    elif (place.is_wide or not place.base) and w.chance(0.2):
        text = f"tl.cast({text}, tl.int64)"
    place.buffer.drift += most * (w.scope.trip.high + 1)
    w.line(f"{place.variable} {w.choice(['+=', '+=', '-='])} {text}")


def exchange(w, place):
    """Swaps pointers with new ones of the same kind, or with known ones."""

    def fits(other):
        return (
            (other.buffer, other.shape) == (place.buffer, place.shape)
            and other.is_distinct == place.is_distinct
            and not (other.base or other.mask)
        )

    others = [other for other in w.visible("places") if other is not place and fits(other)]
    if not fits(place):
        return advance(w, place)
    other = w.choice(others) if others else new_place(w, place.buffer, place.shape, True)
    if not fits(other):
        return advance(w, other)
    w.line(f"{place.variable}, {other.variable} = {other.variable}, {place.variable}")
