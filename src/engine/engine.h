/* engine: a model loaded on a device, with its KV cache and scheduler. Requests (engine/request.h)
 * and measurements (engine/measure.h) run on it. One thread at a time, apart from `is_interrupted`.
 */
#pragma once

#include "engine/budget.h"
#include "engine/scheduler.h"
#include "text/tokenizer.h"

#include <stdatomic.h>

/* The version of the same-bits contract. Raise it with any change to the bits of any result. */
enum {
    NUMERICS_VERSION = 1
};

struct engine {
    struct model *model;
    const struct tokenizer *tokenizer;
    struct device *device;
    struct stream *stream;
    struct allocator *allocator;
    struct budget budget;
    struct scheduler scheduler;
    atomic_bool is_interrupted;
};

/* Loads the weights. The engine takes over the model and the device, also if it fails, and borrows
 * the tokenizer. */
isotile_status engine_create(struct model *model, struct device *device,
                             const struct tokenizer *tokenizer,
                             const isotile_engine_options *options, struct engine **engine,
                             isotile_error *err);
void engine_destroy(struct engine *engine);

/* Runs one step, unless an interruption is pending. `n_rows` may be NULL. */
isotile_status engine_step(struct engine *engine, size_t *n_rows, isotile_error *err);

/* The error for a row that the sampler could not use. */
isotile_status engine_numeric_error(const struct engine *engine, size_t position,
                                    isotile_error *err);

/* Adds the contract's version, the numeric options and the model. */
isotile_status engine_hash(const struct engine *engine, struct hasher *hasher, isotile_error *err);
