"""How a scan is carried out."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from torch import Tensor

from ..ops._call import Call
from ._arguments import begin_call

Algorithm: TypeAlias = Literal["scan_u", "scan_uc", "scan_ul1", "mcscan", "multi_cube", "vector"]

TILES = (16, 32, 64, 128)
MOST_BLOCKS = 512


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a scan is carried out. It decides the order of float sums, and the target does not.

    The input is cut into chunks of `chunk` elements, which run one after the other. A chunk is
    dealt to at most `blocks` programs, which multiply it by matrices of the side `tile`. One
    block makes a single-core scan, which needs no chunks unless the algorithm has two phases.
    """

    algorithm: Algorithm = "scan_u"
    tile: int = 64
    blocks: int = 160  # a multiple of 20 and of 32, so that no group of A2 or the 950 idles
    chunk: int | None = None  # by default what fits L2

    def __post_init__(self) -> None:
        call, algorithms = begin_call("Plan"), get_args(Algorithm)
        if self.algorithm not in algorithms:
            raise call.invalid(
                f"algorithm must be one of {', '.join(algorithms)}, not {self.algorithm!r}"
            )
        object.__setattr__(self, "tile", call.integer("tile", self.tile))
        object.__setattr__(self, "blocks", call.integer("blocks", self.blocks, 1, MOST_BLOCKS))
        if self.chunk is not None:
            object.__setattr__(self, "chunk", call.integer("chunk", self.chunk))
        if self.tile not in TILES:
            raise call.invalid(f"tile must be 16, 32, 64 or 128, not {self.tile}")


def read_plan(call: Call[Tensor], plan: object) -> Plan:
    if plan is None:
        return Plan()
    if not isinstance(plan, Plan):
        raise call.wrong_type("plan", "an isotile.cube.Plan", type(plan).__name__)
    return plan
