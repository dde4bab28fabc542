# The CPU's vector kernels, compiled once for each instruction set. Only these objects get flags
# beyond the baseline, and src/backends/cpu/isa.c picks among them at run time.

file(GLOB_RECURSE ISOTILE_KERNEL_SOURCES CONFIGURE_DEPENDS src/backends/cpu/kernels/*.c)

set(matmul_sources ${ISOTILE_KERNEL_SOURCES})
list(FILTER matmul_sources INCLUDE REGEX "/(matmul[^/]*|table)\\.c$")
set(common_sources ${ISOTILE_KERNEL_SOURCES})
list(FILTER common_sources EXCLUDE REGEX "/matmul[^/]*\\.c$")

# `sources` names a list.
function(isotile_kernel_set set sources)
  add_library(kernels_${set} OBJECT ${${sources}})
  target_compile_definitions(kernels_${set} PRIVATE KERNEL_SET=${set})
  target_compile_options(kernels_${set} PRIVATE ${ARGN})
  set_property(TARGET kernels_${set} PROPERTY IS_ARITHMETIC ON)
endfunction()

if(ISOTILE_X86)
  set(kernel_sets avx2 avx512 avx512_vnni avx512_bf16)
  set(ISOTILE_AVX2_FLAGS -mavx2 -mfma -mf16c -mpopcnt)
  set(avx512_flags ${ISOTILE_AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  isotile_kernel_set(avx2 ISOTILE_KERNEL_SOURCES ${ISOTILE_AVX2_FLAGS})
  # Only matmul needs VNNI and gains from BF16.
  isotile_kernel_set(avx512 common_sources ${avx512_flags} -DMATMUL_SET=avx2)
  set(vnni_flags ${avx512_flags} -mavx512vnni -DCOMMON_SET=avx512)
  isotile_kernel_set(avx512_vnni matmul_sources ${vnni_flags})
  isotile_kernel_set(avx512_bf16 matmul_sources ${vnni_flags} -mavx512bf16)
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mavxvnni HAS_AVX_VNNI) # from gcc 11 and clang 12
  if(HAS_AVX_VNNI)
    list(APPEND kernel_sets avx_vnni)
    isotile_kernel_set(avx_vnni matmul_sources ${ISOTILE_AVX2_FLAGS} -mavxvnni -DCOMMON_SET=avx2)
    set_property(SOURCE src/backends/cpu/isa.c PROPERTY COMPILE_DEFINITIONS HAS_AVX_VNNI_KERNELS)
  endif()
elseif(ISOTILE_ARM)
  set(kernel_sets neon neon_dotprod)
  # Before it allots registers, gcc would hoist more loads than there are registers for.
  set(ISOTILE_NEON_FLAGS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  isotile_kernel_set(neon ISOTILE_KERNEL_SOURCES ${ISOTILE_NEON_FLAGS})
  isotile_kernel_set(neon_dotprod matmul_sources ${ISOTILE_NEON_FLAGS} -march=armv8.2-a+dotprod
                     -DCOMMON_SET=neon)
endif()
foreach(set ${kernel_sets})
  target_sources(isotile_backends PRIVATE $<TARGET_OBJECTS:kernels_${set}>)
endforeach()
