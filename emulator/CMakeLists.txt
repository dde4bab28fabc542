# Ascend's host libraries on the CPU. The build folder's emulator/ is laid out as a CANN install.
# Nothing in it names its own place, so installing it is copying it.

set(root ${PROJECT_BINARY_DIR}/emulator)

# lib<name>.so, from the sources under a folder. Files in its kernels/ are added by their own rule.
function(emulator_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/kernels/")
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC include PRIVATE .)
  target_link_libraries(${name} PRIVATE ${ARGN})
  isotile_link_layers(${name} PRIVATE emulator/${folder})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${root}/lib64
                                           BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
endfunction()

# Of the tile compiler it links only the reader of pipe programs and the simulator.
emulator_library(ascendcl runtime ${CMAKE_DL_LIBS})

emulator_library(nnopbase nnopbase ascendcl)

emulator_library(opapi opapi nnopbase ascendcl)
# For the loops of opapi/wide.h. Neither flag changes a result.
target_compile_options(opapi PRIVATE -fopenmp-simd -fno-trapping-math
                                     $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)

# The heavy operators' kernels, once for each instruction set, as in cmake/kernels.cmake.
file(GLOB heavy_kernel_sources CONFIGURE_DEPENDS opapi/kernels/*.c)
function(heavy_kernel_set set)
  add_library(heavy_kernels_${set} OBJECT ${heavy_kernel_sources})
  target_include_directories(heavy_kernels_${set} PRIVATE include .)
  target_compile_definitions(heavy_kernels_${set} PRIVATE KERNEL_SET=${set})
  target_compile_options(heavy_kernels_${set} PRIVATE ${ARGN})
  target_sources(opapi PRIVATE $<TARGET_OBJECTS:heavy_kernels_${set}>)
endfunction()

# A sanitizer takes minutes to compile this set, and sees the same source in the others.
heavy_kernel_set(scalar -fno-sanitize=all)
target_compile_definitions(heavy_kernels_scalar PRIVATE VEC_HEADER="opapi/kernels/vec_scalar.h"
                                                        ISOTILE_NO_UNROLL)
if(ISOTILE_X86)
  heavy_kernel_set(avx2 ${ISOTILE_AVX2_FLAGS})
  heavy_kernel_set(avx512 ${avx512_flags})
elseif(ISOTILE_ARM)
  heavy_kernel_set(neon ${ISOTILE_NEON_FLAGS})
endif()

emulator_library(acl_op_compiler op_compiler opapi nnopbase ascendcl)

emulator_library(hccl hccl ascendcl)

add_executable(npu-smi tree/npu_smi.c)
target_link_libraries(npu-smi PRIVATE ascendcl)
set_target_properties(npu-smi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${root}/bin
                                         BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib64)
configure_file(tree/set_env.sh ${root}/set_env.sh COPYONLY)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/*.h)
foreach(header ${headers})
  configure_file(${header} ${root}/${header} COPYONLY)
endforeach()

# CANN has a header for each operator. Ours all include the same one.
set(operator_headers
    abs add add_rms_norm addcdiv arange argmax argsort avgpool2d batch_matmul cast cat clamp
    constant_pad_nd convolution copy cos cumsum div elu embedding eq_tensor exp fill_scalar
    fused_infer_attention_score_v2 gather_v2 geglu gelu gelu_v2 ger group_norm grouped_matmul_v3
    gt_scalar hardsigmoid hardswish im2col index_copy index_fill_tensor index_select layer_norm
    leaky_relu log logical_not logsoftmax masked_fill_scalar matmul max_pool mean mm mul mv neg norm
    permute pow pow_tensor_tensor recurrent_gated_delta_rule reduce_sum reflection_pad1d relu repeat
    repeat_interleave rms_norm roll scatter sigmoid sign silu sin slice softmax
    softmax_cross_entropy_with_logits softplus sqrt sub sum swi_glu tanh threshold
    trans_matmul_weight triangular_solve tril triu upsample_nearest_2d weight_quant_batch_matmul_v2
    zero)
foreach(name ${operator_headers})
  file(GENERATE OUTPUT ${root}/include/aclnnop/aclnn_${name}.h
       CONTENT "#include \"aclnnop/isotile_operators.h\"\n")
endforeach()
