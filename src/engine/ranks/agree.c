#include "engine/ranks/agree.h"

#include "base/ascii.h"

#include <stdlib.h>

/* The caller frees `*all`, which has each rank's values one after another. */
static isotile_status gather(struct collectives *job, const uint64_t *own, size_t n_values,
                             uint64_t **all, isotile_error *err) {
    size_t n = job->n_ranks, n_bytes = n_values * sizeof *own;
    struct parcel *parcels = calloc(2 * n, sizeof *parcels);
    *all = calloc(n, n_bytes);
    for (size_t rank = 0; parcels && rank < n; rank++) {
        parcels[rank] = (struct parcel){0, n_bytes};
        parcels[n + rank] = (struct parcel){rank * n_bytes, n_bytes};
    }
    isotile_status status =
        parcels && *all ? collectives_transfer(
                              job, NULL, &(struct transfer){own, *all, parcels, parcels + n}, err)
                        : error_no_memory(err);
    free(parcels);
    return status;
}

static uint64_t of_digest(struct digest digest) {
    uint64_t value;
    memcpy(&value, digest.bytes, sizeof value);
    return value;
}

static uint64_t of_text(const char *text) {
    struct hasher hasher;
    hasher_init(&hasher);
    for (; text && *text; text++)
        hasher_add_u64(&hasher, (uint64_t)ascii_lower(*text));
    return of_digest(hasher_finish(&hasher));
}

isotile_status agree_on_model(struct collectives *job, const isotile_engine_options *options,
                              const struct model *model, struct device *device,
                              struct digest numerics, isotile_error *err) {
    bool moves_experts = model->config.experts.count > 0;
    const struct {
        const char *name;
        uint64_t value;
    } facts[] = {
        {"--device", of_text(device->kind)},
        {"--weights", of_text(options->weights)},
        {"--kv-type", of_text(options->kv_type)},
        {"--fp8-scales", of_text(options->fp8_scales)},
        {"--context", options->context},
        {"--kv-memory", options->kv_bytes},
        {"--prefill-chunk", options->prefill_chunk},
        {"--max-streams", options->max_streams},
        {"--no-prefix-cache", options->no_prefix_cache},
        {"--short-replay", options->short_replay},
        {"--draft", of_text(options->draft)},
        {"--draft-tokens", options->draft_tokens},
        {"--max-draft-tokens", options->max_draft_tokens},
        {"--eplb", of_text(options->eplb)},
        {"--redundant-experts", options->redundant_experts},
        {"--rebalance-steps", options->rebalance_steps},
        {"model", of_digest(numerics)},
        /* The vector kernels share one layout of weights, and the scalar definitions
         * have another. */
        {"--isa, and only one of the two is scalar",
         moves_experts && strcmp(device->isa, "scalar") == 0},
    };
    uint64_t own[COUNT_OF(facts)], *all;
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        own[i] = facts[i].value;
    isotile_status status = gather(job, own, COUNT_OF(own), &all, err);
    for (size_t i = 0; status == ISOTILE_OK && i < job->n_ranks * COUNT_OF(own); i++)
        if (all[i] != all[i % COUNT_OF(own)])
            status = error_set(err, ISOTILE_ERR_INVALID,
                               "ranks 0 and %zu differ in their %s; start all ranks with the same "
                               "model files and options",
                               i / COUNT_OF(own), facts[i % COUNT_OF(own)].name);
    free(all);
    return status;
}

isotile_status agree_on_budget(struct collectives *job, struct budget *budget, isotile_error *err) {
    size_t *sizes[] = {&budget->context, &budget->kv.n_pages[KV_LASTING],
                       &budget->kv.n_pages[KV_WINDOW], &budget->kv.n_slots};
    uint64_t own[COUNT_OF(sizes)], *all;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        own[i] = *sizes[i];
    isotile_status status = gather(job, own, COUNT_OF(own), &all, err);
    for (size_t i = 0; status == ISOTILE_OK && i < job->n_ranks * COUNT_OF(own); i++)
        *sizes[i % COUNT_OF(own)] = min_size(*sizes[i % COUNT_OF(own)], all[i]);
    free(all);
    return status;
}
