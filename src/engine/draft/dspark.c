/* DSpark makes all drafts in one run of one graph: the backbone on each sequence's block, and then
 * for each position in turn the Markov head, the sampler and the confidence head. */
#include "model/dspark.h"

#include "base/arena.h"
#include "engine/draft/coupling.h"
#include "engine/draft/drafter.h"
#include "engine/kv_memory.h"
#include "engine/runner.h"
#include "graph/plan.h"

#include <math.h>
#include <stdlib.h>

_Static_assert((size_t)DSPARK_MAX_BLOCK <= MAX_LOOKAHEAD, "a block has pages");

enum {
    N_CONFIDENCES = 10
};

enum symbol {
    SEQUENCES,
    BLOCK_ROWS,
    DRAFT_ROWS,
    PAGES,
    ADJUSTMENTS
};

/* An array that the host fills for the graph. */
struct feed {
    value_id value;
    void *host;
};

struct draft_position {
    struct feed rows, settings;
    value_id results, confidence;
    struct sample_result *picks;
    float *logits; /* of the confidence */
};

struct dspark_drafter {
    struct drafter base;
    struct dspark *dspark;
    struct stream *stream;
    struct arena arena;
    struct kv_memory kv;
    struct dspark_context context;
    struct block *token_ids;
    size_t most[GRAPH_MAX_SYMBOLS], n_drafts;
    struct graph graph;
    struct plan *plan;
    struct feed tokens, positions, page_starts, pages, kept_rows, anchors, picks, adjustments;
    struct feed *feeds[8 + 2 * MAX_DRAFTS];
    size_t n_feeds;
    struct draft_position drafts[MAX_DRAFTS];
    struct tally tallies[2][N_CONFIDENCES];
};

static void *allocate(struct dspark_drafter *d, enum symbol symbol, size_t item_bytes) {
    void *items = arena_array(&d->arena, d->most[symbol], item_bytes);
    d->graph.failed |= !items;
    return items;
}

static value_id add_feed(struct dspark_drafter *d, struct feed *feed, enum symbol symbol,
                         size_t item_bytes) {
    bool is_index = item_bytes == sizeof(int32_t);
    d->feeds[d->n_feeds++] = feed;
    feed->host = allocate(d, symbol, item_bytes);
    return feed->value = graph_control(&d->graph, is_index ? DTYPE_I32 : DTYPE_U8, symbol,
                                       is_index ? 1 : item_bytes);
}

static value_id add_indices(struct dspark_drafter *d, struct feed *feed, enum symbol symbol) {
    return add_feed(d, feed, symbol, sizeof(int32_t));
}

static void build_position(struct dspark_drafter *d, size_t k, value_id hidden, value_id logits,
                           value_id token_ids) {
    struct graph *graph = &d->graph;
    struct draft_position *own = &d->drafts[k];
    value_id rows = add_indices(d, &own->rows, SEQUENCES), previous = d->anchors.value;
    if (k > 0)
        previous = graph_binary(graph, OP_FEED, d->picks.value, own[-1].results);
    hidden = graph_binary(graph, OP_GATHER, rows, hidden);
    logits = graph_binary(graph, OP_GATHER, rows, logits);
    struct dspark_draft heads = dspark_build_heads(d->dspark, hidden, logits, previous, graph);
    struct graph_node sample = {OP_SAMPLE};
    sample.in[SAMPLE_LOGITS] = heads.logits;
    sample.in[SAMPLE_SETTINGS] =
        add_feed(d, &own->settings, SEQUENCES, sizeof(struct sample_settings));
    sample.in[SAMPLE_ADJUSTMENTS] = d->adjustments.value;
    sample.in[SAMPLE_TOKEN_IDS] = token_ids;
    graph_mark_output(graph, own->results = graph_apply(graph, sample));
    if ((own->confidence = heads.confidence))
        graph_mark_output(graph, own->confidence);
    own->picks = allocate(d, SEQUENCES, sizeof *own->picks);
    own->logits = allocate(d, SEQUENCES, sizeof *own->logits);
}

static void build_graph(struct dspark_drafter *d, const struct tensor *token_ids) {
    struct row_places places = {.caches = d->kv.caches};
    places.positions = add_indices(d, &d->positions, BLOCK_ROWS);
    places.page_starts = add_indices(d, &d->page_starts, BLOCK_ROWS);
    places.pages = add_indices(d, &d->pages, PAGES);
    add_indices(d, &d->tokens, BLOCK_ROWS);
    add_indices(d, &d->kept_rows, DRAFT_ROWS);
    add_indices(d, &d->anchors, SEQUENCES);
    add_indices(d, &d->picks, SEQUENCES);
    add_feed(d, &d->adjustments, ADJUSTMENTS, sizeof(struct sample_adjustment));
    value_id hidden =
        dspark_build_backbone(d->dspark, d->tokens.value, places, d->kept_rows.value, &d->graph);
    value_id logits = dspark_build_logits(d->dspark, hidden, &d->graph);
    value_id ids = graph_external(&d->graph, token_ids);
    for (size_t k = 0; k < d->n_drafts; k++)
        build_position(d, k, hidden, logits, ids);
}

static isotile_status upload_token_ids(struct dspark_drafter *d, struct allocator *allocator,
                                       struct tensor *ids, isotile_error *err) {
    size_t n = round_up(d->dspark->n_draft_vocab, DSPARK_ID_PADDING), n_bytes = n * sizeof(int32_t);
    if (!d->dspark->token_ids)
        return ISOTILE_OK;
    TRY(allocator_acquire(allocator, d->stream, n_bytes, &d->token_ids, err));
    *ids = tensor_matrix(block_data(d->token_ids), DTYPE_I32, n, 1);
    return stream_copy(d->stream, ids->data, d->dspark->token_ids, n_bytes, COPY_TO_DEVICE, err);
}

static isotile_status start(struct drafter *drafter, const struct drafter_setting *setting,
                            isotile_error *err) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    const struct budget *budget = setting->budget;
    struct model *backbone = d->dspark->backbone;
    struct device *device = setting->stream->device;
    struct tensor token_ids = {0};
    d->stream = setting->stream;
    d->n_drafts = budget->n_drafts;
    d->most[SEQUENCES] = budget->max_streams;
    d->most[BLOCK_ROWS] = budget->max_streams * d->dspark->block_rows;
    d->most[DRAFT_ROWS] = budget->max_streams * d->n_drafts;
    d->most[PAGES] = setting->most[STEP_PAGES];
    d->most[ADJUSTMENTS] = setting->most[STEP_ADJUSTMENTS];
    TRY(model_load(backbone, setting->allocator, d->stream, err));
    TRY(upload_token_ids(d, setting->allocator, &token_ids, err));
    TRY(kv_memory_init(&d->kv,
                       kv_layout_for(&backbone->config, budget->kv_type, budget->n_pages, device),
                       setting->allocator, d->stream, err));
    d->context = (struct dspark_context){d->dspark, d->kv.caches};
    drafter->tap = (struct decoder_tap){dspark_see, &d->context};
    build_graph(d, &token_ids);
    TRY(graph_fuse(&d->graph, err));
    TRY(graph_place(&d->graph, device, &(uint32_t){0}, err));
    return plan_create(&d->graph, d->most, setting->allocator, d->stream, &d->plan, err);
}

static void put(struct feed feed, size_t index, size_t value) {
    ((int32_t *)feed.host)[index] = (int32_t)value;
}

/* Later drafts are penalised as the first is, since the ones before them are not yet known. */
static void add_sequence(struct dspark_drafter *d, const struct sequence *sequence, size_t *count) {
    const struct dspark *dspark = d->dspark;
    size_t i = count[SEQUENCES]++, anchor = sequence->n_tokens - 1, first_row = count[BLOCK_ROWS];
    for (size_t j = 0; j < dspark->block_rows; j++) {
        put(d->tokens, count[BLOCK_ROWS],
            (size_t)(j ? dspark->mask_token : sequence->tokens[anchor]));
        put(d->positions, count[BLOCK_ROWS], anchor + j);
        put(d->page_starts, count[BLOCK_ROWS]++, count[PAGES]);
    }
    for (size_t page = 0; page < sequence->n_pages; page++)
        put(d->pages, count[PAGES]++, (size_t)sequence->pages[page]);
    put(d->anchors, i, (size_t)sequence->tokens[anchor]);
    put(d->picks, i, (size_t)sample_feed_token(i));
    struct sample_settings settings = coupled_settings(
        sequence, (struct draft_vocabulary){dspark->token_ids, dspark->n_draft_vocab},
        d->adjustments.host, &count[ADJUSTMENTS], d->most[ADJUSTMENTS]);
    for (size_t k = 0; k < d->n_drafts; k++, settings.position++) {
        put(d->drafts[k].rows, i, count[DRAFT_ROWS]);
        put(d->kept_rows, count[DRAFT_ROWS]++, first_row + dspark->first_draft_row + k);
        ((struct sample_settings *)d->drafts[k].settings.host)[i] = settings;
    }
}

static isotile_status run(struct dspark_drafter *d, const size_t *count, isotile_error *err) {
    for (size_t i = 0; i < d->n_feeds; i++) {
        const struct feed *feed = d->feeds[i];
        TRY(plan_fill(d->plan, feed->value, feed->host, count[d->graph.values[feed->value].symbol],
                      err));
    }
    TRY(plan_run(d->plan, 0, count, err));
    for (struct draft_position *own = d->drafts; own < d->drafts + d->n_drafts; own++) {
        TRY(stream_copy(d->stream, own->picks, plan_data(d->plan, own->results),
                        count[SEQUENCES] * sizeof *own->picks, COPY_TO_HOST, err));
        if (own->confidence)
            TRY(stream_copy(d->stream, own->logits, plan_data(d->plan, own->confidence),
                            count[SEQUENCES] * sizeof *own->logits, COPY_TO_HOST, err));
    }
    return stream_synchronize(d->stream, err);
}

/* Without a confidence head, the draft's own likelihood stands in. */
static float estimate(const struct dspark_drafter *d, const struct sequence *sequence, size_t k,
                      size_t i) {
    const struct dspark_calibration *c =
        is_greedy(sequence) ? &d->dspark->greedy : &d->dspark->sampled;
    if (!d->drafts[k].confidence)
        return expf(d->drafts[k].picks[i].logprob);
    double z = d->drafts[k].logits[i] / c->temperatures[k] + c->biases[k];
    return isnan(z) ? 0 : (float)(1 / (1 + exp(-z)));
}

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    size_t count[GRAPH_MAX_SYMBOLS] = {0};
    for (size_t i = 0; i < round->n_sequences; i++)
        add_sequence(d, round->sequences[i], count);
    TRY(run(d, count, err));
    for (size_t i = 0; i < round->n_sequences; i++) {
        struct sequence *sequence = round->sequences[i];
        for (size_t k = 0; k < round->limits[i] && d->drafts[k].picks[i].token != SAMPLE_FAILED;
             k++) {
            float own = estimate(d, sequence, k, i);
            size_t class = min_size((size_t)(own * N_CONFIDENCES), N_CONFIDENCES - 1);
            proposal_add(&sequence->proposal, d->drafts[k].picks[i].token,
                         &d->tallies[is_greedy(sequence)][class], own);
        }
    }
    return ISOTILE_OK;
}

static void destroy(struct drafter *drafter) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    if (d->stream)
        stream_synchronize(d->stream, NULL);
    plan_destroy(d->plan);
    graph_free(&d->graph);
    block_release(d->token_ids);
    kv_memory_free(&d->kv);
    arena_free(&d->arena);
    dspark_close(d->dspark);
    free(d);
}

isotile_status dspark_drafter_create(struct dspark *dspark, struct drafter **out,
                                     isotile_error *err) {
    static const struct drafter_calls calls = {destroy, start, propose};
    struct dspark_drafter *d = calloc(1, sizeof *d);
    if (!d) {
        dspark_close(dspark);
        return error_no_memory(err);
    }
    d->dspark = dspark;
    d->base = (struct drafter){&calls, "dspark",
                               min_size(MAX_DRAFTS, dspark->block_rows - dspark->first_draft_row),
                               dspark->block_rows - 1, dspark->backbone};
    *out = &d->base;
    return ISOTILE_OK;
}
