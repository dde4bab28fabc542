"""Triton-Ascend's options of a launch."""

from typing import Any

from ... import _checks
from ..._errors import InvalidArgumentError
from .._settings import Settings

_VECTOR_MODES = {"simd": "simd", "unstructured_in_simt": "mixed", "simt_only": "simt"}
_SWITCHES = (
    *("multibuffer", "force_simt_only", "force_simt_template", "inject_barrier_all"),
    *("enable_auto_bind_sub_block", "auto_tile_and_bind_subblock"),
)
ACTING = (*_SWITCHES, "compile_mode")

# These steer passes of the vendor's compiler that ours does not have, or has its own search for.
IGNORED = (
    *("unit_flag", "sync_solver", "inject_block_all", "disable_auto_inject_block_sync"),
    *("enable_sync_block_lock", "enable_cce_vf_auto_sync", "enable_cce_vf_remove_membar"),
    *("limit_auto_multi_buffer_only_for_local_buffer", "limit_auto_multi_buffer_of_local_buffer"),
    *("set_workspace_multibuffer", "tile_mix_vector_loop", "tile_mix_cube_loop"),
    *("enable_hivm_auto_cv_balance", "enable_mixed_cv", "add_auto_scheduling", "mix_mode"),
    *("enable_ubuf_saving", "disable_tightly_coupled_buffer_reuse", "disable_size_align_for_cast"),
    *("auto_blockify_size", "optimize_dynamic_offset", "enable_mask_fallback_conversion"),
    *("enable_select_analysis", "enable_nd2nz_on_vector", "enable_drop_unit_dims"),
    *("enable_flatten", "enable_auto_vectorize_v2", "auto_vectorize_v2_max_fused_ops_num"),
    *("prevec_max_fused_ops_num", "enable_vf_fusion", "vf_merge_level"),
    *("hfusion_enable_multiple_consumer_fusion", "parallel_mode", "shared_mem_dynamic_size"),
    *("enable_bishengir_simt_optimization", "simt_stack_limit", "enable_simt_reorder_instruction"),
    *("disable_fma", "bisheng_options", "use_bytecode", "compile_on_910_95", "llvm_version"),
    *("kernel_name", "cluster_dims", "allow_fp8e4nv", "deprecated_fp8_dtypes"),
    *("enable_warp_specialization", "enable_persistent", "optimize_epilogue"),
    *("num_buffers_warp_spec", "num_consumer_groups", "reg_dec_producer", "reg_inc_consumer"),
)


def parse(given: dict[str, Any]) -> dict[str, Any]:
    """All options, of which only those that act keep their values."""
    options = dict.fromkeys(IGNORED) | {name: given.get(name) for name in ACTING}
    for name in _SWITCHES:
        if options[name] not in (None, False, True):
            raise _checks.wrong_type(f"the option {name}", "True or False", options[name])
        options[name] = None if options[name] is None else bool(options[name])
    if options["compile_mode"] not in (None, *_VECTOR_MODES):
        raise InvalidArgumentError(
            f"the option compile_mode must be one of {', '.join(_VECTOR_MODES)}, not "
            f"{options['compile_mode']!r}"
        )
    return options


def applied(options: Any, settings: Settings) -> Settings:
    """The settings as a launch's options change them."""
    if not settings.is_for_chip:
        return settings
    if not options.multibuffer and options.multibuffer is not None:
        settings = settings._replace(slots=1)
    elif options.multibuffer:
        settings = settings._replace(slots=max(settings.slots, 2))
    mode = "unstructured_in_simt" if options.force_simt_template else options.compile_mode
    if options.force_simt_only or options.compile_mode == "simt_only":
        mode = "simt_only"
    disabled = set(settings.disable.split(",")) - {""}
    if False in (options.enable_auto_bind_sub_block, options.auto_tile_and_bind_subblock):
        disabled.add("split")
    if options.inject_barrier_all:
        disabled.add("flags")
    return settings._replace(
        vector_mode=_VECTOR_MODES.get(mode, settings.vector_mode),
        disable=",".join(sorted(disabled)),
    )
