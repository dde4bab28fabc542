/* functions: the elementary functions that a kernel can call by name. They are made of operations
 * that IEEE 754 specifies exactly, so their bits are the same with any processor and C library.
 *
 * An f32 function is its f64 function, rounded, unless it has a form of its own. That form is then
 * L(<name>_f32) of tile/math/lanes_math.h, which compiled kernels use as vectors. */
#pragma once

#include "base/util.h"

struct tile_function {
    const char *name; /* as in C's or CUDA's library, for a double */
    size_t n_arguments;
    double (*wide)(double x, double y); /* with one argument, y is not used */
    float (*narrow)(float x);           /* may be NULL */
};

/* NULL if there is none. */
const struct tile_function *tile_find_function(const char *name);
