"""Distances on a sphere by the haversine formula, whose arc sine comes from libdevice."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# ruff: noqa: ANN001, ANN201

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def great_circle_kernel(latitudes, longitudes, out, n, latitude, longitude, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    there = tl.load(latitudes + at, inside, 0.0)
    north = tl.sin((there - latitude) * 0.5)
    east = tl.sin((tl.load(longitudes + at, inside, 0.0) - longitude) * 0.5)
    haversine = north * north + tl.cos(there) * tl.cos(latitude) * east * east
    tl.store(out + at, 2.0 * libdevice.asin(tl.sqrt(tl.clamp(haversine, 0.0, 1.0))), inside)


def great_circle(
    latitudes: torch.Tensor,
    longitudes: torch.Tensor,
    origin: tuple[float, float],
    block: int = 1024,
) -> torch.Tensor:
    """The angle from the origin's latitude and longitude to each place. All are in radians."""
    latitudes, longitudes = latitudes.contiguous(), longitudes.contiguous()
    out, n = torch.empty_like(latitudes), latitudes.numel()
    great_circle_kernel[(triton.cdiv(n, block),)](latitudes, longitudes, out, n, *origin, block)
    return out
