"""The functions of tcuscan_ops, where pytorch-tcuscan's installed package has its extension."""

from tcuscan_ops import *  # noqa: F403
from tcuscan_ops import __all__ as __all__
