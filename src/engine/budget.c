#include "engine/budget.h"

#include "base/ascii.h"
#include "engine/draft/drafter.h"
#include "engine/scheduler.h"
#include "ops/attention.h"
#include "runtime/collectives.h"

#include <inttypes.h>

enum {
    DEFAULT_PREFILL_CHUNK = 512,
    DEFAULT_STREAMS = 64,
    MAX_STREAMS = 4096,
    USUAL_DRAFT_ROWS = 64, /* beyond so many, no step gains by a row that may be dropped */
    MAX_PAGES = 1 << 24,
    SHORTEST_USEFUL_CONTEXT = 512, /* memory shortens the default context no further than this */
    USUAL_SKEW = 4,                /* of a rank's experts' rows over the mean */
    FEW_SLOTS = 8,                 /* of recurrent state, which come before any further pages */
    SNAPSHOT_WORTH = 16, /* a slot may cost so many times the pages that it makes usable */
    SPARE_BYTES = 48 << 20,
    LEAST_KEPT_BYTES = 512 << 20
};

static isotile_status choose_kv_type(const isotile_engine_options *options, enum dtype *type,
                                     isotile_error *err) {
    *type = options->weights && ascii_compare(options->weights, "f32") == 0 ? DTYPE_F32 : DTYPE_F16;
    if (options->kv_type && ascii_compare(options->kv_type, "q8") == 0)
        *type = DTYPE_Q8_0;
    if (!options->kv_type || *type == DTYPE_Q8_0 ||
        (dtype_parse(options->kv_type, type) && *type <= DTYPE_F16))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID,
                     "--kv-type cannot be \"%.60s\"; choose f32, f16 or q8", options->kv_type);
}

static size_t estimate_working_bytes(const struct model_config *config, const struct budget *budget,
                                     struct device *device) {
    const struct expert_config *experts = &config->experts;
    size_t n_queries = config->n_heads * max_size(config->head_size, config->latent.size);
    size_t n_hidden = max_size(config->mlp_width, experts->n_chosen * experts->width);
    n_hidden += config->n_layers * config->layer_inputs.width;
    size_t n_picks = budget->max_streams + budget->max_draft_rows;
    struct step_limits most = {.n_rows = budget->prefill_chunk + n_picks,
                               .n_streams = budget->max_streams,
                               .n_logit_rows = n_picks + MAX_PROMPT_OUTPUTS,
                               .row_width = max_size(n_hidden, max_size(config->width, n_queries)),
                               .n_vocab = config->n_vocab,
                               .context = budget->context,
                               .n_experts = experts->count,
                               .n_chosen = experts->n_chosen,
                               .pair_width = max_size(config->width, experts->width)};
    size_t row_floats = (3 + 4 * config->streams.count + 3 * experts->n_chosen) * config->width +
                        4 * n_queries + 2 * n_hidden;
    size_t n_delta_rows = 3 * most.n_rows + budget->max_streams * budget->kv.n_tentative;
    size_t n_vocab_rows = most.n_logit_rows + 6 * device->n_threads;
    return SPARE_BYTES +
           sizeof(float) * (most.n_rows * row_floats + n_vocab_rows * most.n_vocab +
                            n_delta_rows * delta_entry_size(&config->delta)) +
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

/* ---- The KV cache ---- */

static size_t context_pages(const struct budget *budget) {
    return div_up(budget->context, KV_PAGE_TOKENS);
}

/* A sequence that claims all its pages needs no more for a step. */
static size_t step_window_pages(const struct budget *budget, size_t n_pages) {
    size_t n_ring = windows_ring_pages(&budget->reach);
    return budget->page_bytes[KV_WINDOW] && n_pages + 1 > n_ring
               ? div_up(budget->prefill_chunk, KV_PAGE_TOKENS)
               : 0;
}

size_t budget_step_window_pages(const struct budget *budget) {
    return step_window_pages(budget, context_pages(budget));
}

static size_t window_pages(const struct budget *budget, size_t n_sequences, size_t n_pages) {
    if (!budget->page_bytes[KV_WINDOW])
        return 0;
    return n_sequences * min_size(n_pages, windows_ring_pages(&budget->reach)) +
           step_window_pages(budget, n_pages);
}

size_t budget_kv_need(const struct budget *budget, size_t n_sequences, size_t n_tokens) {
    size_t n_pages = div_up(n_tokens, KV_PAGE_TOKENS);
    return n_sequences * (n_pages * budget->page_bytes[KV_LASTING] + budget->slot_bytes) +
           window_pages(budget, n_sequences, n_pages) * budget->page_bytes[KV_WINDOW];
}

bool budget_holds(const struct budget *budget, size_t n_sequences, size_t n_tokens) {
    size_t n_pages = div_up(n_tokens, KV_PAGE_TOKENS);
    return n_sequences * n_pages <= budget->kv.n_pages[KV_LASTING] &&
           (!budget->slot_bytes || n_sequences <= budget->kv.n_slots) &&
           window_pages(budget, n_sequences, n_pages) - step_window_pages(budget, n_pages) <=
               budget->kv.n_pages[KV_WINDOW] - budget_step_window_pages(budget);
}

size_t budget_kv_bytes(const struct budget *budget) {
    return budget->kv.n_pages[KV_LASTING] * budget->page_bytes[KV_LASTING] +
           budget->kv.n_pages[KV_WINDOW] * budget->page_bytes[KV_WINDOW] +
           budget->kv.n_slots * budget->slot_bytes;
}

size_t budget_kept_slots(const struct budget *budget) {
    return max_size(FEW_SLOTS, budget->kept_bytes / budget->slot_bytes);
}

size_t budget_first_doubling(const struct budget *budget) {
    size_t n_pages = 1;
    while (n_pages * budget->page_bytes[KV_LASTING] * SNAPSHOT_WORTH < budget->slot_bytes)
        n_pages *= 2;
    return n_pages * KV_PAGE_TOKENS;
}

/* Shortens the context, but not below `n_least` tokens, until one sequence fits. */
static void fit_context(struct budget *budget, size_t n_least, size_t n_bytes) {
    size_t low = div_up(n_least, KV_PAGE_TOKENS);
    for (size_t high = context_pages(budget); low < high;) {
        size_t middle = (low + high + 1) / 2;
        if (budget_kv_need(budget, 1, middle * KV_PAGE_TOKENS) <= n_bytes)
            low = middle;
        else
            high = middle - 1;
    }
    budget->context = min_size(budget->context, low * KV_PAGE_TOKENS);
}

/* Lowers the pages to fit bytes that hold one sequence. Of the rest, windows or slots may have
 * half, and what the ordinary pages leave. */
static void fit_pages(struct budget *budget, size_t n_bytes) {
    size_t *n_pages = budget->kv.n_pages, *page_bytes = budget->page_bytes;
    size_t rest = n_bytes - budget_kv_need(budget, 1, budget->context);
    size_t wanted = (n_pages[KV_LASTING] - context_pages(budget)) * page_bytes[KV_LASTING];
    size_t share = rest - min_size(rest / 2, wanted);
    if (budget->slot_bytes) {
        share = max_size(share, min_size(rest, (FEW_SLOTS - 1) * budget->slot_bytes));
        budget->kv.n_slots = min_size(budget->kv.n_slots, 1 + share / budget->slot_bytes);
        n_bytes -= budget->kv.n_slots * budget->slot_bytes;
    } else if (page_bytes[KV_WINDOW]) {
        n_pages[KV_WINDOW] =
            min_size(n_pages[KV_WINDOW], window_pages(budget, 1, context_pages(budget)) +
                                             share / page_bytes[KV_WINDOW]);
        n_bytes -= n_pages[KV_WINDOW] * page_bytes[KV_WINDOW];
    }
    n_pages[KV_LASTING] = min_size(n_pages[KV_LASTING], n_bytes / page_bytes[KV_LASTING]);
}

static isotile_status apply_kv_bytes(struct budget *budget, const isotile_engine_options *options,
                                     isotile_error *err) {
    size_t n_least = options->context ? round_up(budget->context, KV_PAGE_TOKENS) : KV_PAGE_TOKENS;
    size_t n_needed = budget_kv_need(budget, 1, n_least);
    if (options->kv_bytes < n_needed)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--kv-memory is %s, but %zu tokens need %s; raise it%s",
                         human_size(options->kv_bytes).text, n_least, human_size(n_needed).text,
                         n_least > KV_PAGE_TOKENS ? " or lower --context" : "");
    bool has_slots = budget->slot_bytes > 0; /* then the context leaves them a half */
    fit_context(budget, n_least, options->kv_bytes / (1 + has_slots));
    budget->kv.n_slots = has_slots ? MAX_PAGES : 0;
    if (budget->page_bytes[KV_LASTING] > CACHE_LINE) /* else its pages hold nothing */
        budget->kv.n_pages[KV_LASTING] = MAX_PAGES;
    budget->kv.n_pages[KV_WINDOW] = budget->page_bytes[KV_WINDOW] ? MAX_PAGES : 0;
    fit_pages(budget, options->kv_bytes);
    return ISOTILE_OK;
}

/* Each stream has room for its window, and as much again for snapshots. */
static isotile_status plan_kv(const struct model_config *config, const struct model *network,
                              const isotile_engine_options *options, struct budget *budget,
                              isotile_error *err) {
    TRY(choose_kv_type(options, &budget->kv.type, err));
    budget->kv.window_context = budget->context;
    budget->reach = state_reach(config, budget->context);
    budget->has_short_replay =
        options->short_replay && budget->reach.n_replay > SHORT_REPLAY_TOKENS;
    for (enum kv_region region = 0; region < N_KV_REGIONS; region++)
        budget->page_bytes[region] = kv_page_bytes(config, &budget->kv, region);
    struct kv_shape drafted = budget_drafter_kv(budget);
    if (network)
        budget->page_bytes[KV_LASTING] += kv_page_bytes(&network->config, &drafted, KV_LASTING);
    size_t n_pages = context_pages(budget);
    budget->kv.n_pages[KV_LASTING] = min_size(MAX_PAGES, budget->max_streams * n_pages);
    budget->kv.n_pages[KV_WINDOW] =
        min_size(MAX_PAGES, window_pages(budget, 2 * budget->max_streams + 2, n_pages));
    /* The default budget is for the worst case, and a cache that filled it would look
     * like a leak. */
    budget->kept_bytes =
        options->kv_bytes ? options->kv_bytes : max_size(LEAST_KEPT_BYTES, budget->weight_bytes);
    budget->kv.n_tentative = 1 + budget->n_drafts;
    budget->drafter_slot_bytes = network ? slot_all_bytes(&network->config, &drafted) : 0;
    budget->slot_bytes = slot_all_bytes(config, &budget->kv) + budget->drafter_slot_bytes;
    if (budget->slot_bytes)
        budget->kv.n_slots = 2 * budget->max_streams + budget_kept_slots(budget);
    return options->kv_bytes ? apply_kv_bytes(budget, options, err) : ISOTILE_OK;
}

/* ---- The whole ---- */

static size_t choose_chunk(const isotile_engine_options *options, size_t context) {
    return min_size(options->prefill_chunk ? options->prefill_chunk : DEFAULT_PREFILL_CHUNK,
                    max_size(context, DEFAULT_PREFILL_CHUNK));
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
    TRY(plan_drafts(drafter, options, budget, err));
    const struct model *network = drafter ? drafter->network : NULL;
    if (network)
        budget->weight_bytes += budget->drafter_bytes = model_device_bytes(network, device);
    budget->prefill_chunk = choose_chunk(options, budget->context);
    TRY(plan_kv(config, network, options, budget, err));
    budget->prefill_chunk = choose_chunk(options, budget->context); /* which may have shrunk */
    budget->working_bytes = estimate_working_bytes(config, budget, device);
    if (network)
        budget->working_bytes +=
            estimate_working_bytes(&network->config, budget, device) - SPARE_BYTES;
    budget->is_kv_on_host = kv_layout_for(config, budget->kv, device).place == KV_ON_HOST;
    return ISOTILE_OK;
}

/* The buffers have room for all ranks' rows, but the host's memory counts only once touched.
 * Experts move through a copy of at most one layer's. */
void budget_join(struct budget *budget, const struct model *model, struct device *device,
                 const struct collectives *job) {
    const struct model_config *config = &model->config;
    size_t n_layers = 0,
           n_senders = device->host ? job->n_ranks : min_size(job->n_ranks, USUAL_SKEW);
    for (size_t i = 0; i < config->n_layers; i++)
        n_layers += config->layers[i].has_experts;
    budget->n_neighbours = job->n_local_ranks - 1;
    if (n_layers == 0)
        return;
    size_t n_pairs = n_senders * config->experts.n_chosen *
                     (budget->prefill_chunk + budget->max_streams + budget->max_draft_rows);
    budget->working_bytes +=
        n_pairs * (device->host ? 3 : 2) * (config->width + config->experts.width) * sizeof(float) +
        model_expert_bytes(model, device) / n_layers + device->collective_bytes;
}

static uint64_t share_of_memory(const struct budget *budget, struct device *device) {
    return device->calls->available_memory(device) / (device->host ? 1 : 1 + budget->n_neighbours);
}

size_t budget_total_bytes(const struct budget *budget) {
    return budget->weight_bytes + budget->working_bytes +
           budget_kv_need(budget, 1, budget->context);
}

isotile_status budget_fit(struct budget *budget, const isotile_engine_options *options,
                          struct device *device, size_t loaded_bytes, isotile_error *err) {
    size_t fixed_bytes = budget->weight_bytes + budget->working_bytes;
    uint64_t available_bytes = share_of_memory(budget, device) + loaded_bytes;
    if (budget->is_kv_on_host && available_bytes >= fixed_bytes)
        available_bytes = fixed_bytes + share_of_memory(budget, device->host);
    size_t room = available_bytes - min_size(available_bytes, fixed_bytes);
    size_t n_least =
        options->context ? budget->context : min_size(budget->context, SHORTEST_USEFUL_CONTEXT);
    size_t kv_bytes =
        options->kv_bytes ? budget_kv_bytes(budget) : budget_kv_need(budget, 1, n_least);
    if (room < kv_bytes) {
        const char *way_out = budget->weight_bytes + SPARE_BYTES > available_bytes
                                  ? "use --weights q8_0 or q4_0, or a smaller model"
                              : options->kv_bytes ? "lower --kv-memory"
                                                  : "lower --context or --prefill-chunk, or use "
                                                    "smaller weights (--weights q8_0 or q4_0)";
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "not enough memory: the model needs %s (%s of weights, %s of KV cache), "
                         "but %s is available%s; %s",
                         human_size(fixed_bytes + kv_bytes).text,
                         human_size(budget->weight_bytes).text, human_size(kv_bytes).text,
                         human_size(available_bytes).text,
                         budget->n_neighbours ? " to each rank" : "", way_out);
    }
    if (options->kv_bytes)
        return ISOTILE_OK;
    /* One sequence may have most of the room. Many may have half. */
    fit_context(budget, n_least, room - room / 8);
    fit_pages(budget, max_size(budget_kv_need(budget, 1, budget->context), room / 2));
    return ISOTILE_OK;
}
