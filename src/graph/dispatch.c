#include "graph/dispatch.h"

#include "base/arena.h"
#include "graph/routes.h"

#include <stdlib.h>

struct dispatch_layer {
    struct dispatcher *dispatcher;
    struct replicas replicas;
    _Atomic uint64_t *loads, *rank_loads;
    size_t symbol; /* of its rows */
};

struct dispatcher {
    struct dispatch_options options;
    struct arena arena;
    struct routes routes;
    size_t *n_rows; /* [symbols][ranks] */
    int32_t *choices;
    struct parcel *sent, *received;
    struct transfer transfer;
    struct dispatch_layer layers[];
};

void dispatcher_bound_rows(const struct dispatcher *d, size_t *most_rows) {
    size_t n_ranks = d->routes.n_ranks, n_rows = d->options.most_rows, k = d->options.n_chosen;
    most_rows[SYMBOL_SENT] = n_rows * min_size(k, n_ranks);
    most_rows[SYMBOL_RECEIVED] = n_ranks * n_rows;
    most_rows[SYMBOL_PAIRS] = n_ranks * n_rows * k; /* a hashed layer may repeat an expert */
    most_rows[SYMBOL_RETURNED] = n_rows * k;
}

static bool allocate(struct dispatcher *d) {
    const struct dispatch_options *options = &d->options;
    struct routes *routes = &d->routes;
    size_t n_ranks = routes->n_ranks, most[GRAPH_MAX_SYMBOLS];
    dispatcher_bound_rows(d, most);
    bool has_memory = true;
#define ALLOCATE(array, n)                                                                         \
    (has_memory &= ((array) = arena_array(&d->arena, n, sizeof *(array))) != NULL)
    ALLOCATE(d->n_rows, SYMBOL_SENT * n_ranks);
    ALLOCATE(d->choices, n_ranks * most[SYMBOL_RETURNED]);
    ALLOCATE(d->sent, n_ranks);
    ALLOCATE(d->received, n_ranks);
    ALLOCATE(routes->rows_out, n_ranks);
    ALLOCATE(routes->rows_in, n_ranks);
    ALLOCATE(routes->pairs_out, n_ranks);
    ALLOCATE(routes->pairs_in, n_ranks);
    ALLOCATE(routes->sent_rows, most[SYMBOL_SENT]);
    ALLOCATE(routes->pair_rows, most[SYMBOL_PAIRS]);
    ALLOCATE(routes->pair_slots, most[SYMBOL_PAIRS]);
    ALLOCATE(routes->returns, most[SYMBOL_RETURNED]);
    for (size_t i = 0; i < options->n_layers; i++) {
        d->layers[i] = (struct dispatch_layer){d, .loads = options->loads + i * options->n_experts,
                                               .rank_loads = options->rank_loads + i * n_ranks};
        ALLOCATE(d->layers[i].replicas.starts, options->n_experts + 1);
        ALLOCATE(d->layers[i].replicas.slots, n_ranks * options->slots_per_rank);
    }
#undef ALLOCATE
    return has_memory;
}

isotile_status dispatcher_create(const struct dispatch_options *options, struct dispatcher **out,
                                 isotile_error *err) {
    struct dispatcher *d = *out = calloc(1, sizeof *d + options->n_layers * sizeof *d->layers);
    if (!d)
        return error_no_memory(err);
    d->options = *options;
    d->routes = (struct routes){options->job->rank, options->job->n_ranks, options->n_chosen,
                                options->slots_per_rank};
    if (allocate(d))
        return ISOTILE_OK;
    dispatcher_destroy(d);
    *out = NULL;
    return error_no_memory(err);
}

void dispatcher_destroy(struct dispatcher *d) {
    if (d)
        arena_free(&d->arena);
    free(d);
}

void dispatcher_place(struct dispatcher *d, size_t layer, const int32_t *experts) {
    replicas_list(&d->layers[layer].replicas, experts,
                  d->routes.n_ranks * d->options.slots_per_rank, d->options.n_experts);
}

void dispatcher_expect(struct dispatcher *d, size_t rank, size_t symbol, size_t n_rows) {
    d->n_rows[symbol * d->routes.n_ranks + rank] = n_rows;
}

/* ---- While a graph runs ---- */

static void write_indices(const struct tensor *tensor, const int32_t *indices, size_t n_rows) {
    memcpy(tensor->data, indices, n_rows * tensor->shape[1] * sizeof *indices);
}

static isotile_status find_routes(void *context, const struct op *op, struct stream *stream,
                                  size_t *n_rows, isotile_error *err) {
    const struct dispatch_layer *layer = context;
    struct dispatcher *d = layer->dispatcher;
    struct routes *routes = &d->routes;
    size_t n_ranks = routes->n_ranks, row_bytes = routes->n_chosen * sizeof *d->choices;
    const size_t *rows_of = d->n_rows + layer->symbol * n_ranks;
    for (size_t rank = 0, offset = 0; rank < n_ranks; offset += d->received[rank++].n_bytes) {
        d->sent[rank] = (struct parcel){0, rows_of[routes->rank] * row_bytes};
        d->received[rank] = (struct parcel){offset, rows_of[rank] * row_bytes};
    }
    TRY(stream_synchronize(stream, err));
    TRY(collectives_transfer(d->options.job, NULL,
                             &(struct transfer){op->in[0].data, d->choices, d->sent, d->received},
                             err));
    routes->rank_loads = layer->rank_loads;
    routes_find(routes, &layer->replicas, d->choices, rows_of, layer->loads);
    n_rows[SYMBOL_SENT] = runs_end(routes->rows_out, n_ranks);
    n_rows[SYMBOL_RECEIVED] = runs_end(routes->rows_in, n_ranks);
    n_rows[SYMBOL_PAIRS] = runs_end(routes->pairs_out, n_ranks);
    n_rows[SYMBOL_RETURNED] = runs_end(routes->pairs_in, n_ranks);
    write_indices(&op->out[0], routes->sent_rows, n_rows[SYMBOL_SENT]);
    return ISOTILE_OK;
}

static isotile_status begin(struct dispatcher *d, const struct op *op, struct stream *stream,
                            const struct row_run *out, const struct row_run *in,
                            isotile_error *err) {
    size_t row_bytes = op->in[0].shape[1] * sizeof(float);
    for (size_t rank = 0; rank < d->routes.n_ranks; rank++) {
        d->sent[rank] = (struct parcel){out[rank].first * row_bytes, out[rank].count * row_bytes};
        d->received[rank] = (struct parcel){in[rank].first * row_bytes, in[rank].count * row_bytes};
    }
    d->transfer = (struct transfer){op->in[0].data, op->out[0].data, d->sent, d->received};
    return d->options.fabric->calls->begin(d->options.fabric, stream, &d->transfer, err);
}

static isotile_status begin_out(void *context, const struct op *op, struct stream *stream,
                                size_t *n_rows UNUSED, isotile_error *err) {
    struct dispatcher *d = context;
    return begin(d, op, stream, d->routes.rows_out, d->routes.rows_in, err);
}

static isotile_status begin_back(void *context, const struct op *op, struct stream *stream,
                                 size_t *n_rows UNUSED, isotile_error *err) {
    struct dispatcher *d = context;
    return begin(d, op, stream, d->routes.pairs_out, d->routes.pairs_in, err);
}

/* Where indices share memory with other values, which is on the CPU, ending leaves the
 * stream idle. */
static isotile_status end_out(void *context, const struct op *op, struct stream *stream,
                              size_t *n_rows UNUSED, isotile_error *err) {
    struct dispatcher *d = context;
    TRY(d->options.fabric->calls->end(d->options.fabric, stream, err));
    write_indices(&op->out[0], d->routes.pair_rows, op->out[0].shape[0]);
    write_indices(&op->out[1], d->routes.pair_slots, op->out[1].shape[0]);
    return ISOTILE_OK;
}

static isotile_status end_back(void *context, const struct op *op, struct stream *stream,
                               size_t *n_rows UNUSED, isotile_error *err) {
    struct dispatcher *d = context;
    TRY(d->options.fabric->calls->end(d->options.fabric, stream, err));
    write_indices(&op->out[0], d->routes.returns, op->out[0].shape[0]);
    return ISOTILE_OK;
}

/* ---- While it is built ---- */

static value_id add_indices(const struct dispatch *dispatch, size_t symbol, size_t n_columns) {
    return graph_result(dispatch->graph, DTYPE_I32, symbol, n_columns, true);
}

static void add_begin(struct dispatch *dispatch, struct graph_call call, value_id from,
                      size_t symbol) {
    struct graph *graph = dispatch->graph;
    dispatch->from = from;
    dispatch->to =
        graph_result(graph, DTYPE_F32, symbol, graph_find(graph, from)->tensor.shape[1], false);
    graph_add_call(graph, (struct graph_node){.in = {from}, .out = {dispatch->to}, .call = call});
}

/* It names both buffers, so that they stay until then. */
static value_id add_end(const struct dispatch *dispatch, struct graph_call call, value_id rows,
                        value_id slots) {
    graph_add_call(dispatch->graph, (struct graph_node){.in = {dispatch->from, dispatch->to},
                                                        .out = {rows, slots},
                                                        .call = call});
    return graph_binary(dispatch->graph, OP_GATHER, rows, dispatch->to);
}

void dispatch_send(struct dispatch *dispatch, value_id x) {
    struct dispatch_layer *layer = &dispatch->dispatcher->layers[dispatch->layer];
    layer->symbol = graph_find(dispatch->graph, x)->symbol;
    value_id rows = add_indices(dispatch, SYMBOL_SENT, 1);
    graph_add_call(dispatch->graph, (struct graph_node){.in = {dispatch->experts},
                                                        .out = {rows},
                                                        .call = {find_routes, layer, true}});
    add_begin(dispatch, (struct graph_call){begin_out, dispatch->dispatcher},
              graph_binary(dispatch->graph, OP_GATHER, rows, x), SYMBOL_RECEIVED);
}

value_id dispatch_receive(struct dispatch *dispatch, value_id *slots) {
    *slots = add_indices(dispatch, SYMBOL_PAIRS, 1);
    return add_end(dispatch, (struct graph_call){end_out, dispatch->dispatcher},
                   add_indices(dispatch, SYMBOL_PAIRS, 1), *slots);
}

void dispatch_return(struct dispatch *dispatch, value_id results) {
    add_begin(dispatch, (struct graph_call){begin_back, dispatch->dispatcher}, results,
              SYMBOL_RETURNED);
}

value_id dispatch_collect(struct dispatch *dispatch) {
    struct dispatcher *d = dispatch->dispatcher;
    return add_end(dispatch, (struct graph_call){end_back, d},
                   add_indices(dispatch, d->layers[dispatch->layer].symbol, d->options.n_chosen),
                   NO_VALUE);
}
