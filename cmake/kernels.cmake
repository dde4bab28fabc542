# The CPU's vector kernels, compiled once for each instruction set. Only these objects get flags
# beyond the baseline, and src/backends/cpu/isa.c picks among them at run time.

file(GLOB_RECURSE ISOTILE_KERNEL_SOURCES CONFIGURE_DEPENDS src/backends/cpu/kernels/*.c)

function(isotile_kernel_set set)
  add_library(kernels_${set} OBJECT ${ISOTILE_KERNEL_SOURCES})
  target_compile_definitions(kernels_${set} PRIVATE KERNEL_SET=${set})
  target_compile_options(kernels_${set} PRIVATE ${ARGN})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(ISOTILE_X86 ON)
  set(ISOTILE_AVX2_FLAGS -mavx2 -mfma -mf16c -mpopcnt)
  set(avx512_flags ${ISOTILE_AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  isotile_kernel_set(avx2 ${ISOTILE_AVX2_FLAGS})
  isotile_kernel_set(avx512_vnni ${avx512_flags})
  isotile_kernel_set(avx512_bf16 ${avx512_flags} -mavx512bf16)
  foreach(set avx2 avx512_vnni avx512_bf16)
    target_sources(isotile_backends PRIVATE $<TARGET_OBJECTS:kernels_${set}>)
  endforeach()
endif()
