/* dispatch: the nodes of a graph that take rows to the ranks which hold their experts, and bring
 * the results back. Each exchange has a node that begins it and one that ends it, and what is added
 * between them runs meanwhile. All ranks run the same graph in step, also those without rows.
 * One thread at a time. */
#pragma once

#include "graph/graph.h"
#include "runtime/collectives.h"

/* The row counts that a run finds out. They are the graph's last symbols. */
enum {
    SYMBOL_SENT = GRAPH_MAX_SYMBOLS - 4,
    SYMBOL_RECEIVED,
    SYMBOL_PAIRS,
    SYMBOL_RETURNED
};

struct dispatch_options {
    struct collectives *job, *fabric; /* on the host's memory and on the device's; borrowed */
    size_t n_layers, n_experts, n_chosen, slots_per_rank;
    size_t most_rows; /* of one rank */
    /* Borrowed. They count the pairs of all ranks: [layers][experts], and [layers][ranks]. */
    _Atomic uint64_t *loads, *rank_loads;
};

struct dispatcher;

isotile_status dispatcher_create(const struct dispatch_options *options,
                                 struct dispatcher **dispatcher, isotile_error *err);
void dispatcher_destroy(struct dispatcher *dispatcher);

/* Sets the bounds of its symbols. */
void dispatcher_bound_rows(const struct dispatcher *dispatcher, size_t *most_rows);

/* Tells the expert of each slot of a layer, rank by rank. Call it for each before the first run. */
void dispatcher_place(struct dispatcher *dispatcher, size_t layer, const int32_t *experts);

/* Tells how many rows a rank has for a symbol in the next run. */
void dispatcher_expect(struct dispatcher *dispatcher, size_t rank, size_t symbol, size_t n_rows);

/* One layer's exchanges, while they are being added. */
struct dispatch {
    struct dispatcher *dispatcher;
    struct graph *graph;
    size_t layer;
    value_id experts; /* I32: the choices of each row */
    value_id from, to;
};

void dispatch_send(struct dispatch *dispatch, value_id x);

/* Returns a row for each pair that this rank computes, and gives their slots. */
value_id dispatch_receive(struct dispatch *dispatch, value_id *slots);

void dispatch_return(struct dispatch *dispatch, value_id results);

/* Returns, for each row that was sent, the results of its pairs side by side. */
value_id dispatch_collect(struct dispatch *dispatch);
