"""The options of a launch. Triton refuses a keyword that is not an attribute of Options."""

import hashlib
from typing import Any

from . import ascend
from ._settings import Settings
from .ascend import _launch

_DEFAULTS: dict[str, Any] = {
    "debug": False,
    "sanitize_overflow": False,
    "ir_override": None,
    # These change nothing, but host code reads them back from a kernel's metadata.
    "num_warps": 4,
    "num_ctas": 1,
    "num_stages": 1,
}

# What Triton's front end asks about the target.
_FIXED: dict[str, Any] = {
    "supported_fp8_dtypes": ("fp8e4nv", "fp8e5"),
    "deprecated_fp8_dot_operand_dtypes": (),
    "default_dot_input_precision": "ieee",
    "allowed_dot_input_precisions": ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6"),
    "max_num_imprecise_acc_default": 0,
    "enable_fp_fusion": False,
    "launch_cooperative_grid": False,
    "extern_libs": (),
    "instrumentation_mode": "",
    "fpsan_homomorphic_casts": False,
}

# Accepted and dropped, so that a launch that was tuned for a GPU runs as it is.
_IGNORED = (
    *("maxnreg", "launch_pdl", "clc", "min_shared_mem", "sched4reg", "enable_reflect_ftz"),
    *("ptx_version", "ptx_options"),
    *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "allow_flush_denorm", "schedule_hint"),
    *("llvm_fn_attrs", "wgp_cu_mode"),
)


class Options:
    def __init__(self, target: Any, given: dict[str, Any]) -> None:
        chosen = {name: given[name] for name in _DEFAULTS if given.get(name) is not None}
        vars(self).update(_DEFAULTS | chosen | _FIXED | dict.fromkeys(_IGNORED))
        self.backend_name, self.arch, self.warp_size = target.backend, target.arch, target.warp_size
        if ascend.is_enabled():
            vars(self).update(_launch.parse(given))

    def settings(self) -> Settings:
        settings = Settings.from_arch(self.arch)
        return _launch.applied(self, settings) if hasattr(self, "multibuffer") else settings

    def hash(self) -> str:
        return hashlib.sha256(repr(sorted(vars(self).items())).encode()).hexdigest()
