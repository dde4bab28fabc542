/* cublas: NVIDIA's own product, as the peer. It is found at run time. */
#pragma once

#include "base/util.h"

/* The seconds of one BF16 product of so many rows, outputs and inputs, on random operands. It is 0,
 * with the reason, if cuBLAS cannot be used. */
double cublas_seconds(int gpu_index, size_t n_rows, size_t n_outputs, size_t n_inputs,
                      size_t n_repeats, const char **reason);
