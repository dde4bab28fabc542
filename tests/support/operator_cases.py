"""Runs one of the emulator's operators in every layout and float type, and checks its results."""

import numpy as np

import acl

TOLERANCES = {"FLOAT": 4e-6, "FLOAT16": 1e-3, "BF16": 8e-3}


def reals(*shape, seed=0):
    return np.asarray(np.random.default_rng(seed).normal(0, 2, shape), np.float32)


def integers(*shape, seed=0, limit=10):
    return np.asarray(np.random.default_rng(seed).integers(-limit, limit, shape), np.int32)


class Exactly:
    """A result that stays FLOAT while the others change type."""

    def __init__(self, array):
        self.array = array


def each_array(function, value):
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return [function(array) for array in value]
    return function(value) if isinstance(value, np.ndarray) else value


def check_once(npu, name, arguments, reference, dtype, layouts, overwrites):
    def type_for(array):
        return dtype if array.dtype == np.float32 else acl.type_of(array)

    def prepare(array):
        if array.dtype == np.float32:
            array = acl.decode(acl.encode(array, dtype), dtype).astype(np.float32)
        repeats = layouts[0] == "broadcast" and array.ndim
        return np.broadcast_to(array[:1], array.shape) if repeats else array

    arguments = [each_array(prepare, argument) for argument in arguments]
    with np.errstate(all="ignore"):
        expected = reference(*arguments)
    expected = expected if isinstance(expected, tuple) else (expected,)
    types = ["FLOAT" if isinstance(e, Exactly) else type_for(np.asarray(e)) for e in expected]
    expected = [np.asarray(e.array if isinstance(e, Exactly) else e) for e in expected]

    given = [each_array(lambda a: npu.tensor(a, type_for(a), layouts[0]), a) for a in arguments]
    given = [dtype if isinstance(a, str) and a == "FLOAT" else a for a in given]
    if name.startswith("Inplace"):
        outs, extra = given[:1], []
    else:
        outs = extra = [
            npu.empty(e.shape, t, layouts[1]) for e, t in zip(expected, types, strict=True)
        ]
    if overwrites:
        twins = (a for a in given if isinstance(a, acl.Tensor))
        outs[0] = next(
            (a for a in twins if (a.shape, a.dtype) == (outs[0].shape, outs[0].dtype)), outs[0]
        )
    before = [out.storage() for out in outs]
    npu.run(name, *given, *extra)

    for out, values, storage in zip(outs, expected, before, strict=True):
        context = f"{name} in {dtype} with layouts {layouts}"
        assert out.shape == values.shape, context
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                is_huge = np.isinf(acl.decode(acl.encode(values, out.dtype), out.dtype))
            values = np.where(is_huge, np.copysign(np.inf, values), values)
            tolerance = TOLERANCES.get(out.dtype, 1e-12)
            np.testing.assert_allclose(out.read(), values, tolerance, 1e-5, err_msg=context)
        else:
            np.testing.assert_array_equal(out.read(), values, context)
        after = out.storage()
        out.within(after)[...] = out.within(storage)
        assert after.tobytes() == storage.tobytes(), f"{context} wrote outside its output"
    npu.free_all()


def check(npu, name, arguments, reference, dtypes=tuple(TOLERANCES)):
    """`arguments` leaves out the outputs, which `reference` returns when given the same.

    Arrays of float32, and the argument "FLOAT", take each of `dtypes` in turn.
    """
    first, *others = dtypes
    runs = [(first, (layout, layout), False) for layout in acl.LAYOUTS]
    runs += [(first, ("dense", "reversed"), False), (first, ("gaps", "dense"), False)]
    if not name.startswith("Inplace"):
        runs += [(first, ("broadcast", "dense"), False)]
        runs += [(first, (layout, layout), True) for layout in ("dense", "gaps")]
    runs += [(dtype, (layout, layout), False) for dtype in others for layout in ("dense", "gaps")]
    for run in runs:
        check_once(npu, name, arguments, reference, *run)
