"""The functions of tcuscan_ops, under the name of pytorch-tcuscan's installed package."""

from tcuscan_ops import *  # noqa: F403
from tcuscan_ops import __all__ as __all__

from . import tcuscan_ops as tcuscan_ops
