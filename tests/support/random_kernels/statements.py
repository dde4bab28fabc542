"""Control flow, assignments and writes to memory."""

from . import places, values
from .writer import PARAMETERS, Index, Scope, is_float

MOST_DEPTH = 3
MOST_RUNS = 40  # of one block in one program


def _load(w):
    known = w.visible("places")
    if known and w.chance(0.5):
        values.load(w, w.recent(known))
    else:
        values.load(w, places.find_place(w, w.dtype(), w.shape(), False))


def _store(w):
    x = values.subject(w)
    place = places.find_place(w, x.dtype, x.shape, True)
    if not x.is_used and w.chance(0.5):  # a mask or a later store may hide it
        values.keep(w, x)
    values.store(w, place, x.use())


def _update_in_place(w):
    """Writes over what it has just read, at the same addresses or at others nearby."""
    dtype, shape = w.dtype(), w.shape(1)
    x = values.load(w, places.find_place(w, dtype, shape, True))
    target = places.find_place(w, dtype, shape, True)
    if w.chance(0.3):
        values.store(w, target, values.operand(w, dtype, shape, True))
    else:
        values.store(
            w, target, values.changed(w, x.use(), dtype, shape) if w.chance(0.8) else x.use()
        )


def _atomic(w):
    dtype, shape = w.choice(["int32", "int64", "uint32", "float32"]), w.shape()
    name = w.choice(["add", "xchg"] + ["max", "min", "xor"] * (not is_float(dtype)))
    place = places.find_place(w, dtype, shape, True)
    x, mask = values.operand(w, dtype, shape), places.mask_for(w, place)
    text = f"tl.atomic_{name}({place.pointers}, {x}, {mask})"
    w.define(f"tl.where({mask}, {text}, {x})" if mask else text, dtype, shape)


def _assign(w):
    """Prefers variables of outer blocks, which control flow must then carry."""
    outer = [value for scope in w.scopes[:-1] for value in scope.values]
    x = w.recent(outer) if outer else values.subject(w)
    twins = [v for v in w.visible("values") if (v.dtype, v.shape) == (x.dtype, x.shape) and v != x]
    targets = [x]
    match w.pick({"change": 4, "rotate": 3, "replace": 2, "dot": 2, "transpose": 1, "shift": 1}):
        case "rotate" if twins:
            targets += w.sample(twins, min(len(twins), w.randint(1, 2)))
            texts = [value.name for value in targets[1:] + targets[:1]]
            if w.chance(0.4):
                texts[-1] = values.changed(w, x.name, x.dtype, x.shape)
            text = ", ".join(texts)
        case "replace":
            text = values.operand(w, x.dtype, x.shape)
            if not x.is_used:
                values.keep(w, x)
        case "dot" if x.dtype in values.DOT_INPUTS and len(x.shape) > 1:
            text = values.product(w, x.dtype, x.shape, x.name)
        case "transpose" if len(x.shape) > 1:
            text = f"tl.reshape(tl.trans({x.name}), {list(x.shape)})"
        case "shift" if values.is_number(x.dtype):
            text = f"{x.name} {w.choice('+-')} {values.operand(w, x.dtype, ())}"
        case _:
            text = values.changed(w, x.name, x.dtype, x.shape)
    w.line(f"{', '.join(value.name for value in targets)} = {text}")
    w.scope.assigned += targets
    for value in targets:
        value.is_used = False


def _move(w):
    outer = [place for scope in w.scopes[:-1] for place in scope.places] or w.scope.places
    if not outer:
        return _load(w)
    place = w.recent(outer)
    is_before = w.chance(0.5)
    if is_before:
        values.load(w, place)
    (places.advance if w.chance(0.7) else places.exchange)(w, place)
    if not is_before:
        values.load(w, place)


def _test(w):
    if w.chance(0.6):
        return places.condition(w, ())
    x = values.subject(w, suits=values.is_number)
    return f"(tl.sum({x.use()}) > 0)" if x.shape else f"({x.use()} > 0)"


def _if(w):
    with w.block(f"if {_test(w)}:"):
        body(w, w.randint(1, 3))
    if w.chance(0.6):
        with w.block("else:"):
            body(w, w.randint(1, 3))


def _trips(w):
    """An expression from 0 up to what the block can afford."""
    most = min(w.choice([2, 3, 3, 5]), MOST_RUNS // (w.scope.trip.high + 1))
    if w.chance(0.5):
        n = w.choice([w.randint(0, most), most])
        return Index(w.number(n), n, n)
    text = f"(tl.abs({w.recent(w.visible('indices')).text} + {w.randint(0, 3)}) % {most + 1})"
    return Index(text, 0, most)


def _for(w):
    trips, i = _trips(w), w.name("i")
    first, step = w.choice([0, 0, 0, 2, -3]), w.choice([1, 1, 1, 2, 16, -1, -3])
    slack = w.randrange(abs(step)) * (1 if step > 0 else -1)
    end = f"{first - slack} + {trips.text} * {step}"
    if w.chance(0.15):
        end = f"tl.cast({end}, tl.int64)"
    limits = f"{w.number(first)}, {end}, {w.number(step) if step > 0 else step}"
    counted = f"tl.range({limits}, loop_unroll_factor=2)" if w.chance(0.08) else f"range({limits})"
    counter, last = f"tl.cast({i}, tl.int32)", max(trips.high - 1, 0)
    with w.block(f"for {i} in {counted}:", Index(f"({counter} - {first}) // {step}", 0, last)):
        w.scope.indices.append(Index(counter, *sorted([first, first + last * step])))
        body(w, w.randint(2, 4), True)


def _while(w):
    trips, i = _trips(w), w.let("i", "0")
    test, flags = f"({i} < {trips.text})", [v for v in w.visible("values") if v.dtype == "int1"]
    tiles = [v for v in w.visible("values") if v.shape and values.is_number(v.dtype)]
    if flags and w.chance(0.3):
        test += f" & (tl.max({w.recent(flags).use()}.to(tl.int32)[None]) > 0)"
    elif tiles and w.chance(0.3):
        test += f" & (({i} == 0) | (tl.sum({w.recent(tiles).use()}) > 0))"
    counter = Index(i, 0, max(trips.high - 1, 0))
    with w.block(f"while {test}:", counter):
        w.scope.indices.append(counter)
        body(w, w.randint(2, 4), True)
        w.line(f"{i} += 1")


def _return(w, results):
    unused = [value for value in w.visible("values") if not value.is_used]
    texts = [values.operand(w, dtype, shape) for dtype, shape in results]
    for value in w.visible("values"):
        if not value.is_used:
            values.keep(w, value)
    w.line(f"return {', '.join(texts)}".rstrip())
    for value in unused:
        value.is_used = False


def _return_early(w, results):
    x = w.recent(w.visible("indices"))
    with w.block(f"if {x.text} == {w.number(w.randint(x.low, x.high))}:"):
        if w.chance(0.4):
            _statement(w)
        if w.chance(0.7):
            return _return(w, results)
        with w.block(f"if {_test(w)}:"):
            _return(w, results)
        _keep_unused(w)


def _call(w):
    """Triton passes only scalars to a function that it must not inline."""
    is_inlined, name = w.chance(0.8), w.name("function")
    known = [value for value in w.visible("values") if is_inlined or not value.shape]
    given = w.sample(known, min(len(known), 3))
    results = [(w.dtype(), w.shape() if is_inlined else ()) for _ in range(w.randint(0, 2))]
    index, trip = w.recent(w.visible("indices")), w.scope.trip
    caller = w.lines, w.scopes
    own = ", ".join([PARAMETERS, "trip", "index", *(value.name for value in given)])
    w.lines = [f"@triton.jit{'' if is_inlined else '(noinline=True)'}", f"def {name}({own}):"]
    w.scopes = [Scope(trip._replace(text="trip"), indices=[index._replace(text="index")])]
    for value in given:
        w.declare(value.name, value.dtype, value.shape)
    w.n_calls += 1
    function_body(w, w.randint(1, 3), results, 0.3)
    w.functions.append("\n".join(w.lines))
    w.lines, w.scopes = caller
    arguments = ", ".join([PARAMETERS, trip.text, index.text, *(value.use() for value in given)])
    names = [w.declare(w.name("v"), *result).name for result in results]
    w.line(f"{', '.join(names)}{' = ' * bool(names)}{name}({arguments})")


def _statement(w):
    depth = len(w.scopes) - 1
    nests = (depth < MOST_DEPTH and w.n_names < 100) / (1 + depth)
    weights = {
        _load: 2,
        _store: 2,
        _update_in_place: 2,
        _atomic: 0.3,
        _assign: 4 if depth else 0.3,
        _move: 2 if depth else 0.3,
        values.elementwise: 4,
        values.comparison: 1,
        values.conversion: 1.5,
        values.reduction: 2.5,
        values.scan: 1,
        values.dot: 1.5,
        values.rearrangement: 3,
        _if: 2.5 * nests,
        _for: 3.5 * nests,
        _while: 2 * nests,
        _call: nests * (w.n_calls < 2),
    }
    w.pick(weights)(w)


def _keep_unused(w):
    for value in w.scope.values:
        if not value.is_used:
            values.keep(w, value)
            value.use()


def body(w, n_statements, is_loop=False):
    for _ in range(n_statements):
        _statement(w)
    if is_loop or w.chance(0.7):
        w.choice([_assign, _assign, _move])(w)
    _keep_unused(w)


def function_body(w, n_statements, results, chance_of_return):
    for _ in range(n_statements):
        _statement(w)
        if w.chance(chance_of_return):
            _return_early(w, results)
        elif w.chance(0.1):
            _keep_unused(w)
    for place in w.scope.places:  # shows where control flow has left it
        if place.buffer.drift and w.chance(0.3):
            values.load(w, place)
    _return(w, results)
