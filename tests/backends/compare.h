/* compare: the CPU's kernels against the definitions. */
#pragma once

#include "backends/rig.h"
#include "support/unit.h"

/* Runs each trial on the definitions, and then on every set of kernels that this processor can run
 * or emulate. */
void rig_compare_kernels(size_t n_trials, void (*trial)(struct rig *rig, size_t index));
