/* trials: seeded calls of the operators, on which every device is compared with the definitions. */
#pragma once

#include "backends/rig.h"

struct trials {
    const char *name;
    size_t count;
    void (*run)(struct rig *rig, size_t index);
    bool is_cpu_only;
};

/* Each table ends with a row that has no name. */
extern const struct trials row_trials[], expert_trials[], attention_trials[], array_trials[],
    delta_trials[];
#define ALL_TRIALS row_trials, expert_trials, attention_trials, array_trials, delta_trials
