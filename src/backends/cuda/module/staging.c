#include "backends/cuda/module/staging.h"

#include "ops/experts.h"
#include "ops/sample.h"

#include <stdlib.h>

enum {
    LEAST_LIST = 1024, /* items */
    ALIGNMENT = 16
};

/* One operand, however many operators have it. */
struct staged {
    const void *data;
    size_t n_rows, offset;
};

void staging_free(struct staging *staging) {
    block_release(staging->block);
    buf_free(&staging->bytes);
    free(staging->items);
    free(staging->ops);
}

static bool is_paged(enum op_kind kind) {
    return kind == OP_KV_APPEND || kind == OP_ATTENTION ||
           (kind >= OP_LATENT_APPEND && kind <= OP_POOL);
}

/* No kernel asks for the length of these. */
static bool is_list(enum op_kind kind, size_t input) {
    return kind == OP_SAMPLE ? input == SAMPLE_ADJUSTMENTS || input == SAMPLE_MASKS
                             : is_paged(kind) && input == KV_PAGES;
}

static bool is_loads(const struct op *op, size_t input) {
    return op->kind == OP_ROUTE && input == ROUTE_LOADS && op->in[input].is_on_host;
}

/* Attention splits its work by this bound, and without one, not at all. */
static void bound_positions(struct op *op) {
    const struct tensor *positions = &op->in[KV_POSITIONS];
    if ((op->kind != OP_ATTENTION && op->kind != OP_LATENT_ATTENTION) || !positions->is_on_host)
        return;
    size_t end = ATTENTION_SEGMENT;
    for (size_t row = 0; row < positions->shape[0]; row++)
        end = max_size(end, tensor_index(positions, row) + 1 + op->params.block_rows);
    op->params.n_positions = (uint32_t)ranks_for(end);
}

static void find_loads(struct staging *staging, const struct op *ops, size_t n_ops) {
    staging->loads = staging->loads_end = NULL;
    for (const struct op *op = ops; op < ops + n_ops; op++) {
        if (!is_loads(op, ROUTE_LOADS))
            continue;
        char *first = op->in[ROUTE_LOADS].data,
             *end = first + op->in[ROUTE_LOGITS].shape[1] * sizeof(uint64_t);
        staging->loads = staging->loads && staging->loads < first ? staging->loads : first;
        staging->loads_end = staging->loads_end > end ? staging->loads_end : end;
    }
}

static size_t loads_bytes(const struct staging *staging) {
    return staging->loads ? (size_t)(staging->loads_end - staging->loads) : 0;
}

static void pad_to(struct buf *bytes, size_t size) {
    size_t n_bytes = size - min_size(size, bytes->size);
    void *room = buf_extend(bytes, n_bytes);
    if (room)
        memset(room, 0, n_bytes);
}

static size_t span_bytes(const struct tensor *tensor, size_t n_rows) {
    return n_rows
               ? dtype_row_bytes(tensor->type, (n_rows - 1) * tensor->stride[0] + tensor->shape[1])
               : 0;
}

/* Gives the operand's offset. Its rows become those that it has room for. */
static bool stage(struct staging *staging, struct tensor *tensor, bool may_grow, size_t *offset) {
    size_t n_rows = tensor->shape[0], i = staging->n_items;
    tensor->shape[0] = may_grow ? ranks_for(max_size(n_rows, LEAST_LIST)) : n_rows;
    while (i > 0 &&
           (staging->items[i - 1].data != tensor->data || staging->items[i - 1].n_rows != n_rows))
        i--;
    *offset = i > 0 ? staging->items[i - 1].offset : staging->bytes.size;
    if (i > 0)
        return true;
    if (!ARRAY_RESERVE(staging->items, staging->items_capacity, staging->n_items + 1))
        return false;
    staging->items[staging->n_items++] = (struct staged){tensor->data, n_rows, *offset};
    buf_append(&staging->bytes, tensor->data, span_bytes(tensor, n_rows));
    pad_to(&staging->bytes,
           *offset + round_up(span_bytes(tensor, tensor->shape[0]) + 1, ALIGNMENT));
    return !staging->bytes.failed;
}

/* Without a block it only gathers the bytes, which tells how large one must be. */
static bool rewrite(struct staging *staging, const struct op *ops, size_t n_ops, char *block) {
    staging->n_ops = 0;
    for (const struct op *given = ops; given < ops + n_ops; given++) {
        if (given->in[0].shape[0] == 0)
            continue;
        struct op *op = memcpy(&staging->ops[staging->n_ops++], given, sizeof *op);
        bound_positions(op);
        for (size_t i = 0; i < OP_MAX_INPUTS; i++) {
            size_t offset = is_loads(op, i) ? (size_t)((char *)op->in[i].data - staging->loads) : 0;
            if (!op->in[i].is_on_host)
                continue;
            if (!is_loads(op, i) && !stage(staging, &op->in[i], is_list(op->kind, i), &offset))
                return false;
            op->in[i].data = block ? block + offset : NULL;
            op->in[i].is_on_host = false;
        }
    }
    return true;
}

isotile_status staging_begin(struct staging *staging, struct gpu_stream *stream,
                             const struct op *ops, size_t n_ops, isotile_error *err) {
    if (staging->bytes.failed)
        buf_free(&staging->bytes);
    staging->n_items = staging->bytes.size = 0;
    find_loads(staging, ops, n_ops);
    pad_to(&staging->bytes, round_up(loads_bytes(staging), ALIGNMENT));
    if (!ARRAY_RESERVE(staging->ops, staging->ops_capacity, n_ops) || staging->bytes.failed ||
        !rewrite(staging, ops, n_ops, staging->block ? block_data(staging->block) : NULL))
        return error_no_memory(err);
    if (staging->bytes.size > staging->block_bytes) {
        block_release(staging->block);
        staging->block = NULL;
        staging->block_bytes = 0;
        TRY(allocator_acquire(as_gpu(stream->base.device)->allocator, &stream->base,
                              ranks_for(staging->bytes.size), &staging->block, err));
        staging->block_bytes = ranks_for(staging->bytes.size);
        rewrite(staging, ops, n_ops, block_data(staging->block));
    }
    if (staging->bytes.size == 0)
        return ISOTILE_OK;
    return ledger_upload(stream->ledger, block_data(staging->block), staging->bytes.data,
                         staging->bytes.size, err);
}

isotile_status staging_end(const struct staging *staging, struct gpu_stream *stream,
                           isotile_error *err) {
    if (!staging->loads)
        return ISOTILE_OK;
    return ledger_add_counts(stream->ledger, staging->loads, block_data(staging->block),
                             loads_bytes(staging), err);
}
