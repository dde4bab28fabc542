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
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(ISOTILE_X86 ON)
  set(ISOTILE_AVX2_FLAGS -mavx2 -mfma -mf16c -mpopcnt)
  set(avx512_flags ${ISOTILE_AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  isotile_kernel_set(avx2 ISOTILE_KERNEL_SOURCES ${ISOTILE_AVX2_FLAGS})
  # Only matmul needs VNNI and gains from BF16.
  isotile_kernel_set(avx512 common_sources ${avx512_flags} -DMATMUL_SET=avx2)
  set(vnni_flags ${avx512_flags} -mavx512vnni -DCOMMON_SET=avx512)
  isotile_kernel_set(avx512_vnni matmul_sources ${vnni_flags})
  isotile_kernel_set(avx512_bf16 matmul_sources ${vnni_flags} -mavx512bf16)
  foreach(set avx2 avx512 avx512_vnni avx512_bf16)
    target_sources(isotile_backends PRIVATE $<TARGET_OBJECTS:kernels_${set}>)
  endforeach()
endif()
