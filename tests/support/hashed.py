"""Random-looking test data that is a function of a name and an index alone.

It comes from integer arithmetic and exact scaling, so it is the same with every library and CPU.
The golden digests depend on it.
"""

import math

import numpy as np


def words(name, n):
    """`n` unsigned numbers of 32 bits."""
    key = 0
    for byte in name.encode():
        key = (key * 1000003 + byte) % 2**64
    x = (np.arange(n, dtype=np.uint64) + np.uint64(key)) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xD6E8FEB86659FD93, 0xA0761D6478BD642F):
        x = (x ^ x >> np.uint64(32)) * np.uint64(multiplier)
    return (x >> np.uint64(32)).astype(np.uint32)


def uniform(name, shape, exponent=0):
    """Float32 values of 24 bits, from -2**exponent up to 2**exponent."""
    integers = (words(name, math.prod(shape)) >> 8).astype(np.int32) - 2**23
    return np.ldexp(integers.astype(np.float32), exponent - 23).reshape(shape)


def octets(name, shape):
    return (words(name, math.prod(shape)) >> 24).astype(np.uint8).reshape(shape)


def text(n_bytes):
    """Printable ASCII."""
    return (32 + words("text", n_bytes) % 95).astype(np.uint8).tobytes().decode()
