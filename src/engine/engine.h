/* engine: a model loaded on a device, with its KV cache and the thread that computes. Requests
 * (engine/request.h) and measurements (engine/measure.h) run on it, from any thread. */
#pragma once

#include "engine/gate.h"
#include "text/tokenizer.h"

#include <stdatomic.h>

/* The version of the same-bits contract. Raise it with any change to the bits of any result. */
enum {
    NUMERICS_VERSION = 1
};

struct engine {
    struct model *model;
    struct drafter *drafter; /* may be NULL */
    const struct tokenizer *tokenizer;
    struct device *device;
    struct stream *stream;
    struct allocator *allocator;
    struct budget budget;
    bool has_prefix_cache;
    struct porter *porter; /* NULL without a store, and on ranks after 0 */
    struct trace *trace;
    _Atomic uint64_t *loads; /* pairs, as [layers][experts] and then [layers][ranks] */
    struct team *team;       /* NULL without other ranks */
    size_t n_ranks;
    struct pipeline *pipelines; /* on rank 0 one for each rank, and else its own */
    size_t n_pipelines;
    struct driver driver;
    struct gate gate;
    _Atomic uint64_t version; /* how often its weights have been written to */
    struct guide_crew guides;
    struct token_list ends; /* the model's own */
    atomic_bool is_interrupted;
};

/* Loads the weights. The engine takes over the model, the drafter and the device, also if it fails,
 * and borrows the tokenizer and the job, which is NULL without other ranks. */
isotile_status engine_create(struct model *model, struct drafter *drafter, struct device *device,
                             const struct tokenizer *tokenizer, struct collectives *job,
                             const isotile_engine_options *options, struct engine **engine,
                             isotile_error *err);
void engine_destroy(struct engine *engine);

/* Takes over the revision, and writes it while the gate is locked and empty. The new version has
 * other keys for its pages, so none that was computed before is found again. */
isotile_status engine_revise(struct engine *engine, struct revision *revision, isotile_error *err);

/* Appends the tokens that end a reply with these settings. */
isotile_status engine_list_ends(const struct engine *engine, const isotile_sampling *sampling,
                                struct token_list *ends, isotile_error *err);

/* The error for a row that the sampler could not use. */
isotile_status engine_numeric_error(const struct engine *engine, size_t position,
                                    isotile_error *err);

/* Adds the contract's version, the numeric options, the model and, unless it gives the CPU's bits,
 * the kind of device. */
isotile_status engine_hash(const struct engine *engine, struct hasher *hasher, isotile_error *err);
