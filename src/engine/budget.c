#include "engine/budget.h"

#include "engine/draft/drafter.h"
#include "engine/kv_layout.h"
#include "engine/scheduler.h"
#include "ops/attention.h"

#include <inttypes.h>
#include <strings.h>

enum {
    DEFAULT_PREFILL_CHUNK = 512,
    DEFAULT_STREAMS = 64,
    MAX_STREAMS = 4096,
    USUAL_DRAFT_ROWS = 64, /* beyond so many, no step gains by a row that may be dropped */
    MAX_PAGES = 1 << 24,
    SHORTEST_USEFUL_CONTEXT = 512, /* memory shortens the default context no further than this */
    SPARE_BYTES = 48 << 20,
    LEAST_KEPT_BYTES = 512 << 20
};

static isotile_status choose_kv_type(const isotile_engine_options *options, enum dtype *type,
                                     isotile_error *err) {
    *type = options->weights && strcasecmp(options->weights, "f32") == 0 ? DTYPE_F32 : DTYPE_F16;
    if (!options->kv_type || (dtype_parse(options->kv_type, type) && *type <= DTYPE_F16))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID, "--kv-type cannot be \"%.60s\"; choose f32 or f16",
                     options->kv_type);
}

static size_t estimate_working_bytes(const struct model_config *config, const struct budget *budget,
                                     struct device *device) {
    size_t n_queries = config->n_heads * config->head_size;
    size_t n_picks = budget->max_streams + budget->max_draft_rows;
    struct step_limits most = {.n_rows = budget->prefill_chunk + n_picks,
                               .n_streams = budget->max_streams,
                               .n_logit_rows = n_picks + MAX_PROMPT_OUTPUTS,
                               .row_width =
                                   max_size(config->mlp_width, max_size(config->width, n_queries)),
                               .n_vocab = config->n_vocab,
                               .context = budget->context};
    size_t row_floats = 3 * config->width + 4 * n_queries + 2 * config->mlp_width;
    size_t n_vocab_rows = most.n_logit_rows + 6 * device->n_threads;
    return SPARE_BYTES + sizeof(float) * (most.n_rows * row_floats + n_vocab_rows * most.n_vocab) +
           (device->host ? device->calls->own_bytes(device, &most) : 0);
}

static isotile_status plan_drafts(const struct drafter *drafter,
                                  const isotile_engine_options *options, struct budget *budget,
                                  isotile_error *err) {
    uint64_t n_asked = options->draft_tokens ? options->draft_tokens : options->max_draft_tokens;
    const char *flag = options->draft_tokens ? "--draft-tokens" : "--max-draft-tokens";
    if (n_asked && !drafter)
        return error_set(err, ISOTILE_ERR_INVALID, "%s needs a drafter; name one with --draft",
                         flag);
    if (!drafter)
        return ISOTILE_OK;
    if (n_asked > drafter->most_drafts)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is %" PRIu64 ", but this drafter makes at most %zu drafts", flag,
                         n_asked, drafter->most_drafts);
    budget->verifies_all = options->draft_tokens;
    budget->n_drafts = n_asked ? n_asked : min_size(DEFAULT_DRAFTS, drafter->most_drafts);
    budget->max_draft_rows = budget->max_streams * budget->n_drafts;
    if (!budget->verifies_all)
        budget->max_draft_rows = min_size(budget->max_draft_rows, USUAL_DRAFT_ROWS);
    return ISOTILE_OK;
}

static size_t context_pages(const struct budget *budget) {
    return div_up(budget->context, KV_PAGE_TOKENS);
}

static isotile_status apply_kv_bytes(struct budget *budget, const isotile_engine_options *options,
                                     isotile_error *err) {
    budget->n_pages = min_size(MAX_PAGES, options->kv_bytes / budget->page_bytes);
    size_t n_least = options->context ? context_pages(budget) : 1;
    if (budget->n_pages < n_least)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--kv-memory is %s, but %zu tokens need %s; raise it%s",
                         human_size(options->kv_bytes).text, n_least * KV_PAGE_TOKENS,
                         human_size(n_least * budget->page_bytes).text,
                         n_least > 1 ? " or lower --context" : "");
    budget->context = min_size(budget->context, budget->n_pages * KV_PAGE_TOKENS);
    return ISOTILE_OK;
}

isotile_status budget_plan(const struct model *model, const struct drafter *drafter,
                           struct device *device, const isotile_engine_options *options,
                           struct budget *budget, isotile_error *err) {
    const struct model_config *config = &model->config;
    if (options->context > config->longest_context)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--context is %" PRIu64
                         ", but this model was made for at most %zu tokens; "
                         "lower it",
                         options->context, config->longest_context);
    if (options->max_streams > MAX_STREAMS)
        return error_set(err, ISOTILE_ERR_INVALID, "--max-streams can be at most %d", MAX_STREAMS);
    *budget = (struct budget){.context = options->context ? options->context : config->context,
                              .max_streams =
                                  options->max_streams ? options->max_streams : DEFAULT_STREAMS,
                              .weight_bytes = model_device_bytes(model, device)};
    TRY(choose_kv_type(options, &budget->kv_type, err));
    TRY(plan_drafts(drafter, options, budget, err));
    const struct model *network = drafter ? drafter->network : NULL;
    budget->page_bytes = kv_page_bytes(config, budget->kv_type);
    if (network) {
        budget->weight_bytes += budget->drafter_bytes = model_device_bytes(network, device);
        budget->page_bytes += kv_page_bytes(&network->config, budget->kv_type);
    }
    budget->n_pages = min_size(MAX_PAGES, budget->max_streams * context_pages(budget));
    if (options->kv_bytes)
        TRY(apply_kv_bytes(budget, options, err));
    /* The default budget is for the worst case, and a cache that filled it would look like a leak.
     */
    budget->n_kept_pages =
        options->kv_bytes ? budget->n_pages
                          : max_size(LEAST_KEPT_BYTES, budget->weight_bytes) / budget->page_bytes;
    budget->prefill_chunk =
        min_size(options->prefill_chunk ? options->prefill_chunk : DEFAULT_PREFILL_CHUNK,
                 max_size(budget->context, DEFAULT_PREFILL_CHUNK));
    budget->working_bytes = estimate_working_bytes(config, budget, device);
    if (network)
        budget->working_bytes +=
            estimate_working_bytes(&network->config, budget, device) - SPARE_BYTES;
    budget->is_kv_on_host = kv_layout_for(config, budget->kv_type, 1, device).place == KV_ON_HOST;
    return ISOTILE_OK;
}

size_t budget_total_bytes(const struct budget *budget) {
    return budget->weight_bytes + budget->working_bytes +
           context_pages(budget) * budget->page_bytes;
}

isotile_status budget_fit(struct budget *budget, const isotile_engine_options *options,
                          struct device *device, size_t loaded_bytes, isotile_error *err) {
    size_t fixed_bytes = budget->weight_bytes + budget->working_bytes;
    uint64_t available_bytes = device->calls->available_memory(device) + loaded_bytes;
    if (budget->is_kv_on_host && available_bytes >= fixed_bytes)
        available_bytes = fixed_bytes + device->host->calls->available_memory(device->host);
    size_t n_room = (available_bytes - min_size(available_bytes, fixed_bytes)) / budget->page_bytes;
    size_t n_least = options->kv_bytes  ? budget->n_pages
                     : options->context ? context_pages(budget)
                                        : min_size(context_pages(budget),
                                                   SHORTEST_USEFUL_CONTEXT / KV_PAGE_TOKENS);
    if (n_room < n_least) {
        size_t kv_bytes = n_least * budget->page_bytes;
        const char *way_out = budget->weight_bytes + SPARE_BYTES > available_bytes
                                  ? "use --weights q8_0 or q4_0, or a smaller model"
                              : options->kv_bytes ? "lower --kv-memory"
                                                  : "lower --context or --prefill-chunk, or use "
                                                    "smaller weights (--weights q8_0 or q4_0)";
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "not enough memory: the model needs %s (%s of weights, %s of KV cache), "
                         "but %s is available; %s",
                         human_size(fixed_bytes + kv_bytes).text,
                         human_size(budget->weight_bytes).text, human_size(kv_bytes).text,
                         human_size(available_bytes).text, way_out);
    }
    if (options->kv_bytes)
        return ISOTILE_OK;
    /* One sequence may have most of the room. Many may have half. */
    size_t n_for_one = min_size(context_pages(budget), max_size(n_least, n_room - n_room / 8));
    budget->n_pages = min_size(budget->n_pages, max_size(n_for_one, n_room / 2));
    budget->context = min_size(budget->context, n_for_one * KV_PAGE_TOKENS);
    return ISOTILE_OK;
}
