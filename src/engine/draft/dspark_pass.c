#include "engine/draft/dspark_pass.h"

#include "base/arena.h"
#include "engine/draft/coupling.h"
#include "engine/runner.h"
#include "graph/plan.h"

#include <math.h>
#include <stdlib.h>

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

struct dspark_pass {
    const struct dspark *dspark;
    struct stream *stream;
    struct arena arena;
    size_t most[GRAPH_MAX_SYMBOLS], n_drafts, block_rows;
    struct graph graph;
    struct plan *plan;
    struct feed tokens, positions, page_starts, pages, kept_rows, anchors, picks, adjustments;
    struct feed *feeds[8 + 2 * MAX_DRAFTS];
    size_t n_feeds;
    struct draft_position drafts[MAX_DRAFTS];
};

static void *allocate(struct dspark_pass *d, enum symbol symbol, size_t item_bytes) {
    void *items = arena_array(&d->arena, d->most[symbol], item_bytes);
    d->graph.failed |= !items;
    return items;
}

static value_id add_feed(struct dspark_pass *d, struct feed *feed, enum symbol symbol,
                         size_t item_bytes) {
    bool is_index = item_bytes == sizeof(int32_t);
    d->feeds[d->n_feeds++] = feed;
    feed->host = allocate(d, symbol, item_bytes);
    return feed->value = graph_control(&d->graph, is_index ? DTYPE_I32 : DTYPE_U8, symbol,
                                       is_index ? 1 : item_bytes);
}

static value_id add_indices(struct dspark_pass *d, struct feed *feed, enum symbol symbol) {
    return add_feed(d, feed, symbol, sizeof(int32_t));
}

static void build_position(struct dspark_pass *d, size_t k, value_id hidden, value_id logits,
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

static void build_graph(struct dspark_pass *d, const struct dspark_parts *parts) {
    struct row_places places = {.caches = parts->caches};
    places.positions = add_indices(d, &d->positions, BLOCK_ROWS);
    places.page_starts = add_indices(d, &d->page_starts, BLOCK_ROWS);
    places.pages = add_indices(d, &d->pages, PAGES);
    add_indices(d, &d->tokens, BLOCK_ROWS);
    add_indices(d, &d->kept_rows, DRAFT_ROWS);
    add_indices(d, &d->anchors, SEQUENCES);
    add_indices(d, &d->picks, SEQUENCES);
    add_feed(d, &d->adjustments, ADJUSTMENTS, sizeof(struct sample_adjustment));
    value_id hidden = dspark_build_backbone(d->dspark, d->block_rows, d->tokens.value, places,
                                            d->kept_rows.value, &d->graph);
    value_id logits = dspark_build_logits(d->dspark, hidden, &d->graph);
    value_id ids = graph_external(&d->graph, &parts->token_ids);
    for (size_t k = 0; k < d->n_drafts; k++)
        build_position(d, k, hidden, logits, ids);
}

isotile_status dspark_pass_create(const struct dspark_parts *parts, size_t n_drafts,
                                  const struct drafter_setting *setting, struct dspark_pass **out,
                                  isotile_error *err) {
    size_t n_streams = setting->budget->max_streams;
    struct dspark_pass *d = *out = calloc(1, sizeof *d);
    if (!d)
        return error_no_memory(err);
    d->dspark = parts->dspark;
    d->stream = setting->stream;
    d->n_drafts = n_drafts;
    d->block_rows = dspark_rows_for(d->dspark, n_drafts);
    d->most[SEQUENCES] = n_streams;
    d->most[BLOCK_ROWS] = n_streams * d->block_rows;
    d->most[DRAFT_ROWS] = n_streams * n_drafts;
    d->most[PAGES] = setting->most[STEP_PAGES];
    d->most[ADJUSTMENTS] = setting->most[STEP_ADJUSTMENTS];
    build_graph(d, parts);
    TRY(graph_fuse(&d->graph, err));
    TRY(graph_place(&d->graph, d->stream->device, &(uint64_t){0}, err));
    return plan_create(&d->graph, d->most, setting->allocator, d->stream, &d->plan, err);
}

void dspark_pass_destroy(struct dspark_pass *d) {
    if (!d)
        return;
    stream_synchronize(d->stream, NULL);
    plan_destroy(d->plan);
    graph_free(&d->graph);
    arena_free(&d->arena);
    free(d);
}

static void put(struct feed feed, size_t index, size_t value) {
    ((int32_t *)feed.host)[index] = (int32_t)value;
}

/* Later drafts are penalised as the first is, since the ones before them are not yet known. */
static void add_sequence(struct dspark_pass *d, const struct sequence *sequence, size_t *count) {
    const struct dspark *dspark = d->dspark;
    size_t i = count[SEQUENCES]++, anchor = sequence->n_tokens - 1, first_row = count[BLOCK_ROWS];
    for (size_t j = 0; j < d->block_rows; j++) {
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

isotile_status dspark_pass_run(struct dspark_pass *d, const struct draft_round *round,
                               isotile_error *err) {
    size_t count[GRAPH_MAX_SYMBOLS] = {0};
    for (size_t i = 0; i < round->n_sequences; i++)
        add_sequence(d, round->sequences[i], count);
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
struct dspark_guess dspark_pass_guess(const struct dspark_pass *d, const struct draft_round *round,
                                      size_t i, size_t k) {
    const struct dspark_calibration *c =
        is_greedy(round->sequences[i]) ? &d->dspark->greedy : &d->dspark->sampled;
    const struct sample_result *pick = &d->drafts[k].picks[i];
    if (!d->drafts[k].confidence)
        return (struct dspark_guess){pick->token, expf(pick->logprob)};
    double z = d->drafts[k].logits[i] / c->temperatures[k] + c->biases[k];
    return (struct dspark_guess){pick->token, isnan(z) ? 0 : (float)(1 / (1 + exp(-z)))};
}
