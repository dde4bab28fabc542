"""The interface of huawei-csl/pytorch-tcuscan on the CPU, for torch tensors and NumPy arrays.

Unless a function says otherwise, it reads its arrays flattened and gives a new vector of the kind
of its first argument. Masks and flags are int8, uint8 or bool, and indices are int32 or uint32.
The tile sizes S, s and `tile` must be positive, and change no result except that of run_row_scan.
Of the matrices `upper` and `lower_strict`, only the size of `upper` is used.
npu tensors are copied to the CPU, and the results back.

isotile.ops sets the threads and the instruction set, and has the same operators under plain names.
"""

from ._elementwise import run_add, run_copy, run_diff, run_simple_pad
from ._gathers import run_csr_gather, run_gather_spmv, run_mc_gather, run_searchsorted
from ._matrices import (
    run_gen_lower,
    run_matmul_cce,
    run_tri_inv_col_sweep,
    run_tri_inv_cube_col_sweep,
    run_triu_inv_rec_unroll,
)
from ._ordering import (
    run_histogram,
    run_radix_sort,
    run_topk_fp16,
    run_topk_int16,
    run_topk_pivot_fp16,
)
from ._scans import (
    run_block_scan,
    run_complete_blocks,
    run_complete_rows,
    run_cube_reduce,
    run_reduce_tiles,
    run_row_scan,
    run_scan_batch,
    run_scan_cpu,
    run_scan_multi_core,
    run_scan_multi_core_no_l2,
    run_scan_multi_cube,
    run_scan_single_core,
)
from ._segments import (
    run_seg_scan,
    run_seg_scan_mc_revert,
    run_seg_scan_vec,
    run_seg_sum,
    run_seg_sum_multi_core,
    run_seg_sum_multi_cube,
    run_seg_sum_single_core,
    run_seg_sum_single_cube,
)
from ._selection import (
    run_compress,
    run_compress_ind,
    run_compress_ind_no_arange,
    run_compress_pos,
    run_count_if,
    run_filter_greater_eq,
    run_filter_less_eq,
    run_split,
    run_split_ind,
    run_where,
)
from ._spmv import run_spmv, run_spmv_multi_cube, run_spmv_v2, run_spmv_v2_multi_cube

__all__ = [
    "run_add",
    "run_block_scan",
    "run_complete_blocks",
    "run_complete_rows",
    "run_compress",
    "run_compress_ind",
    "run_compress_ind_no_arange",
    "run_compress_pos",
    "run_copy",
    "run_count_if",
    "run_csr_gather",
    "run_cube_reduce",
    "run_diff",
    "run_filter_greater_eq",
    "run_filter_less_eq",
    "run_gather_spmv",
    "run_gen_lower",
    "run_histogram",
    "run_matmul_cce",
    "run_mc_gather",
    "run_radix_sort",
    "run_reduce_tiles",
    "run_row_scan",
    "run_scan_batch",
    "run_scan_cpu",
    "run_scan_multi_core",
    "run_scan_multi_core_no_l2",
    "run_scan_multi_cube",
    "run_scan_single_core",
    "run_searchsorted",
    "run_seg_scan",
    "run_seg_scan_mc_revert",
    "run_seg_scan_vec",
    "run_seg_sum",
    "run_seg_sum_multi_core",
    "run_seg_sum_multi_cube",
    "run_seg_sum_single_core",
    "run_seg_sum_single_cube",
    "run_simple_pad",
    "run_split",
    "run_split_ind",
    "run_spmv",
    "run_spmv_multi_cube",
    "run_spmv_v2",
    "run_spmv_v2_multi_cube",
    "run_topk_fp16",
    "run_topk_int16",
    "run_topk_pivot_fp16",
    "run_tri_inv_col_sweep",
    "run_tri_inv_cube_col_sweep",
    "run_triu_inv_rec_unroll",
    "run_where",
]
