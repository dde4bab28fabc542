/* placement: turns the options into slots for the experts, and a policy for filling them. */
#pragma once

#include "engine/draft/drafter.h"
#include "engine/ranks/eplb.h"
#include "runtime/collectives.h"

struct placement {
    struct eplb_shape shape; /* without slots unless experts are spread over ranks */
    size_t interval;         /* steps between two plans for a layer; 0 for never */
};

/* Checks the options, and leaves the model with only this rank's slots. The drafter and the job may
 * be NULL. */
isotile_status placement_plan(struct model *model, const struct drafter *drafter,
                              const struct collectives *job, const isotile_engine_options *options,
                              struct placement *placement, isotile_error *err);
