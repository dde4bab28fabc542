/* check: the parts of gpu_check. A broken expectation ends the program through `require`. */
#pragma once

#include "backends/rig.h"

/* The harness is a thousand times slower than a GPU, so there a part may do only every
 * nth trial. */
struct share {
    size_t index, count;
};

void check_kernels(struct device *gpu, struct share share);
void check_tensor_cores(struct device *gpu);
void check_streams(struct device *gpu);
void check_model(struct device *gpu);
void measure_speed(struct device *gpu, int gpu_index, bool is_small);
