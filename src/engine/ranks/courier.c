/* A step travels as its arrays, a byte for each output, which says whether its logits are wanted,
 * and its moves, each with the page if it brings one. Its results travel as those logits, the pages
 * that it exports, and the picks. */
#include "engine/ranks/courier.h"

#include <stdlib.h>

isotile_status courier_init(struct courier *courier, struct collectives *job, size_t n_vocab,
                            isotile_error *err) {
    *courier = (struct courier){job, n_vocab, calloc(job->n_ranks, sizeof *courier->orders),
                                calloc(job->n_ranks, sizeof *courier->sent),
                                calloc(job->n_ranks, sizeof *courier->received)};
    return courier->orders && courier->sent && courier->received ? ISOTILE_OK
                                                                 : error_no_memory(err);
}

void courier_free(struct courier *courier) {
    free(courier->orders);
    free(courier->sent);
    free(courier->received);
    buf_free(&courier->steps);
    buf_free(&courier->results);
}

/* Moves the parcels that have been listed, and clears the lists. */
static isotile_status carry(struct courier *courier, const void *from, void *to,
                            isotile_error *err) {
    struct transfer transfer = {from, to, courier->sent, courier->received};
    isotile_status status = courier->steps.failed || courier->results.failed
                                ? error_no_memory(err)
                                : collectives_transfer(courier->job, NULL, &transfer, err);
    memset(courier->sent, 0, courier->job->n_ranks * sizeof *courier->sent);
    memset(courier->received, 0, courier->job->n_ranks * sizeof *courier->received);
    return status;
}

static size_t array_bytes(const struct step *step, enum step_input input) {
    struct step_array array = step_array(step, input);
    return step->count[array.part] * array.item_bytes;
}

static size_t logit_bytes(const struct courier *courier, size_t rank) {
    return courier->orders[rank].n_logit_rows * courier->n_vocab * sizeof(float);
}

/* Of the results, those before the picks. */
static size_t bulk_bytes(const struct courier *courier, size_t rank) {
    return logit_bytes(courier, rank) + courier->orders[rank].n_exported_bytes;
}

static size_t pick_bytes(const struct step *step) {
    return step->count[STEP_OUTPUTS] * sizeof *step->results;
}

static struct order pack(const struct step *step, struct buf *packed) {
    struct order order = {0};
    for (size_t part = 0; part < STEP_PART_COUNT; part++)
        order.count[part] = step->count[part];
    for (enum step_input i = 0; packed && i < N_STEP_INPUTS; i++)
        buf_append(packed, step_array(step, i).items, array_bytes(step, i));
    for (size_t i = 0; packed && i < step->count[STEP_OUTPUTS]; i++) {
        buf_putc(packed, (char)(step->logits[i] != NULL));
        order.n_logit_rows += step->logits[i] != NULL;
    }
    for (; packed && order.n_moves < step->n_moves; order.n_moves++) {
        const struct page_move *move = &step->moves[order.n_moves];
        buf_append(packed, move, sizeof *move);
        if (move->is_export)
            order.n_exported_bytes += move->n_bytes;
        else
            buf_append(packed, move->bytes, move->n_bytes);
    }
    return order;
}

isotile_status courier_send(struct courier *courier, struct step *const *steps,
                            isotile_error *err) {
    size_t n_ranks = courier->job->n_ranks;
    struct buf *packed = &courier->steps;
    buf_truncate(packed, 0);
    for (size_t rank = 0; rank < n_ranks; rank++) {
        size_t offset = packed->size;
        courier->orders[rank] =
            steps ? pack(steps[rank], rank ? packed : NULL) : (struct order){.is_last = true};
        courier->orders[rank].n_bytes = packed->size - offset;
        courier->sent[rank].n_bytes = rank ? n_ranks * sizeof *courier->orders : 0;
    }
    TRY(carry(courier, courier->orders, NULL, err));
    for (size_t rank = 0, offset = 0; steps && rank < n_ranks;
         offset += courier->sent[rank++].n_bytes)
        courier->sent[rank] = (struct parcel){offset, courier->orders[rank].n_bytes};
    return steps ? carry(courier, packed->data, NULL, err) : ISOTILE_OK;
}

static void unpack_moves(char *packed, char *exported, struct step *step) {
    for (struct page_move *move = step->moves; move < step->moves + step->n_moves; move++) {
        memcpy(move, packed, sizeof *move);
        packed += sizeof *move;
        char **place = move->is_export ? &exported : &packed;
        move->bytes = *place;
        *place += move->n_bytes;
    }
}

isotile_status courier_receive(struct courier *courier, struct step *step, isotile_error *err) {
    size_t rank = courier->job->rank;
    const struct order *order = &courier->orders[rank];
    courier->received->n_bytes = courier->job->n_ranks * sizeof *order;
    TRY(carry(courier, NULL, courier->orders, err));
    if (order->is_last)
        return ISOTILE_OK;
    for (size_t part = 0; part < STEP_PART_COUNT; part++)
        step->count[part] = order->count[part];
    buf_truncate(&courier->steps, 0);
    buf_truncate(&courier->results, 0);
    char *packed = buf_extend(&courier->steps, courier->received->n_bytes = order->n_bytes);
    float *logits = buf_extend(&courier->results, bulk_bytes(courier, rank) + pick_bytes(step));
    TRY(carry(courier, NULL, packed, err));
    for (enum step_input i = 0; i < N_STEP_INPUTS; packed += array_bytes(step, i++))
        memcpy(step_array(step, i).items, packed, array_bytes(step, i));
    for (size_t i = 0, n_wanted = 0; i < step->count[STEP_OUTPUTS]; i++)
        step->logits[i] = packed[i] ? logits + n_wanted++ * courier->n_vocab : NULL;
    step->n_moves = order->n_moves;
    unpack_moves(packed + step->count[STEP_OUTPUTS], (char *)logits + logit_bytes(courier, rank),
                 step);
    return ISOTILE_OK;
}

isotile_status courier_reply(struct courier *courier, const struct step *step, isotile_error *err) {
    struct buf *results = &courier->results;
    memcpy(results->data + bulk_bytes(courier, courier->job->rank), step->results,
           pick_bytes(step));
    courier->sent->n_bytes = results->size;
    return carry(courier, results->data, NULL, err);
}

isotile_status courier_collect(struct courier *courier, struct step *const *steps,
                               isotile_error *err) {
    size_t n_ranks = courier->job->n_ranks, row_bytes = courier->n_vocab * sizeof(float),
           n_bytes = 0;
    for (size_t rank = 1; rank < n_ranks; n_bytes += courier->received[rank++].n_bytes)
        courier->received[rank] =
            (struct parcel){n_bytes, bulk_bytes(courier, rank) + pick_bytes(steps[rank])};
    buf_truncate(&courier->results, 0);
    char *next = buf_extend(&courier->results, n_bytes);
    TRY(carry(courier, NULL, next, err));
    for (size_t rank = 1; rank < n_ranks; next += pick_bytes(steps[rank++])) {
        struct step *step = steps[rank];
        for (size_t i = 0; i < step->count[STEP_OUTPUTS]; next += step->logits[i++] ? row_bytes : 0)
            if (step->logits[i])
                memcpy(step->logits[i], next, row_bytes);
        for (struct page_move *move = step->moves; move < step->moves + step->n_moves; move++) {
            if (!move->is_export)
                continue;
            memcpy(move->bytes, next, move->n_bytes);
            next += move->n_bytes;
        }
        memcpy(step->results, next, pick_bytes(step));
    }
    return ISOTILE_OK;
}
