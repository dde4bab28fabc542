/* convert: rows of any weight type to and from f32, in the layout of a model file. */
#pragma once

#include "base/dtype.h"

/* BF16 values below 2^-56 come out as zero, as the operators see them. */
void convert_to_f32(enum dtype type, const void *row, size_t n_values, float *values);

bool convert_can_encode(enum dtype type);
void convert_from_f32(enum dtype type, const float *values, size_t n_values, void *row);
