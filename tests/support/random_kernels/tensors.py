"""Arrays that Triton takes for tensors. NumPy lacks some of the types, so all are kept as bits."""

import numpy as np
import triton.language as tl

from .writer import BITS, is_float

GUARD = 64  # elements on each side of a tensor

# The bits of the largest magnitude that is not a NaN.
_LARGEST = {
    "float8e4nv": 0x7E,
    "float8e5": 0x7C,
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80 << 16,
    "float64": 0x7FF0 << 48,
}


def _floats(random, dtype, count, has_extremes):
    numbers = random.uniform(-2, 2, count)
    if has_extremes:
        extremes = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 1.0, 1.0, 60000.0]
        numbers = np.where(random.random(count) < 0.01, random.choice(extremes, count), numbers)
    if dtype == "float8e4nv":
        return random.integers(0, 0x40, count) | (numbers < 0) << 7
    if dtype == "float8e5":
        return numbers.astype(np.float16).view(np.uint16) >> 8
    if dtype == "bfloat16":
        return numbers.astype(np.float32).view(np.uint32) >> 16
    return numbers.astype(dtype).view(f"uint{BITS[dtype]}")


def _integers(random, dtype, count):
    if dtype == "int1":
        return random.random(count) < 0.7
    numbers = random.integers(-(2**63), 2**63, count)
    return numbers >> random.choice([0, 56, 60], count) if BITS[dtype] < 64 else numbers >> 31


class Tensor:
    def __init__(self, element, bits):
        self.element, self.bits = element, bits
        self.dtype, self.shape = getattr(tl, element), (len(bits) - 2 * GUARD,)

    @classmethod
    def random(cls, random, element, count, has_extremes):
        count += 2 * GUARD
        if is_float(element):
            bits = _floats(random, element, count, has_extremes)
        else:
            bits = _integers(random, element, count)
        return cls(element, bits.astype(f"uint{max(BITS[element], 8)}"))

    def copy(self):
        return Tensor(self.element, self.bits.copy())

    def data_ptr(self):
        return self.bits[GUARD:].ctypes.data

    def element_size(self):
        return self.bits.itemsize

    def stride(self):
        return (1,)

    def _exceeds(self, margin):
        if not is_float(self.element):
            return np.zeros(len(self.bits), bool)
        return self.bits << 1 >> 1 > _LARGEST[self.element] + margin

    def is_nan(self):
        return self._exceeds(0)

    def is_finite(self):
        return ~self._exceeds(-1)

    def differences(self, other):
        """Positions, counted from the start of the guard. All NaNs are equal."""
        differs = self.bits != other.bits
        if differs.any():
            differs &= ~(self.is_nan() & other.is_nan())
        return np.flatnonzero(differs)

    def has_guards_of(self, other):
        ends = np.r_[:GUARD, -GUARD:0]
        return np.array_equal(self.bits[ends], other.bits[ends])
