/* The operators on the paged caches. */
#include "backends/trials/trials.h"

#include "ops/latent.h"

enum {
    MAX_SEQUENCES = 3,
    SEQUENCE_PAGES = 20,
    N_PAGES = MAX_SEQUENCES * SEQUENCE_PAGES
};

/* Sets the rows of a step: the last `n_rows[s]` positions of each sequence. */
static size_t set_rows(struct rig *rig, struct op *op, const size_t *lengths,
                       const size_t *n_rows) {
    size_t total = n_rows[0] + n_rows[1] + n_rows[2];
    op->in[KV_POSITIONS] = rig_indices(rig, total, 1);
    op->in[KV_PAGE_STARTS] = rig_indices(rig, total, 1);
    int32_t *positions = op->in[KV_POSITIONS].data, *starts = op->in[KV_PAGE_STARTS].data;
    for (size_t s = 0; s < MAX_SEQUENCES; s++) {
        for (size_t position = lengths[s] - n_rows[s]; position < lengths[s]; position++) {
            *positions++ = (int32_t)position;
            *starts++ = (int32_t)(s * SEQUENCE_PAGES);
        }
    }
    return total;
}

static void shuffle_pages(struct rig *rig, struct op *op) {
    size_t n_pages = N_PAGES;
    op->in[KV_PAGES] = rig_indices(rig, n_pages, 1);
    for (size_t i = 0; i < n_pages; i++)
        ((int32_t *)op->in[KV_PAGES].data)[i] = (int32_t)(i * 37 % n_pages);
}

/* Shuffled pages that are full of NaNs, which no result may show. */
static void make_cache(struct rig *rig, struct op *op, enum dtype type, size_t n_heads,
                       size_t size) {
    size_t n_pages = N_PAGES, padded = round_up(size, KV_ROW_ALIGNMENT);
    shuffle_pages(rig, op);
    size_t scales = type == DTYPE_I8 ? sizeof(float) : 0;
    size_t keys = (size + scales) * KV_PAGE_TOKENS, values = (padded + scales) * KV_PAGE_TOKENS;
    op->in[KV_KEYS] = (struct tensor){NULL,
                                      type,
                                      4,
                                      false,
                                      {n_pages, n_heads, size, KV_PAGE_TOKENS},
                                      {n_heads * keys, keys, KV_PAGE_TOKENS, 1}};
    op->in[KV_VALUES] = (struct tensor){NULL,
                                        type,
                                        4,
                                        false,
                                        {n_pages, n_heads, KV_PAGE_TOKENS, size},
                                        {n_heads * values, values, padded, 1}};
    for (size_t i = KV_KEYS; i <= KV_VALUES; i++) {
        size_t n_bytes = dtype_row_bytes(type, n_pages * op->in[i].stride[0]);
        /* The padding of values is the kernels' to write. */
        op->in[i].data = rig_memory(rig, n_bytes, i == KV_KEYS || padded == size);
        memset(op->in[i].data, 0xff, n_bytes);
    }
}

static void pick_sequences(struct rig *rig, size_t index, size_t *lengths, size_t *n_rows) {
    static const size_t any_length[] = {1, 2, 31, 32, 33, 100, 255, 256, 257, 260, 515, 640};
    static const size_t row_counts[] = {0, 1, 2, 3, 4, 5, 6, 7, 11, 13, 25};
    for (size_t s = 0; s <= index % MAX_SEQUENCES; s++) {
        lengths[s] = RIG_PICK(rig, any_length);
        n_rows[s] = min_size(lengths[s], one_in(rig, 2) ? 1 : RIG_PICK(rig, row_counts));
    }
}

/* A window, a scale, and perhaps sinks and floors. The rows are set. */
static void pick_view(struct rig *rig, struct op *op, size_t n_heads, bool may_cut) {
    static const uint32_t windows[] = {0, 0, 0, 1, 3, 40, 256, 300};
    op->params.window = may_cut ? RIG_PICK(rig, windows) : 0;
    op->params.scale = one_in(rig, 4) ? 40.0f : 0.5f;
    if (one_in(rig, 2))
        op->in[KV_SINKS] = rig_floats(rig, 1, n_heads);
    if (!may_cut || !one_in(rig, 3))
        return;
    const int32_t *positions = op->in[KV_POSITIONS].data, *starts = op->in[KV_PAGE_STARTS].data;
    op->in[KV_FLOORS] = rig_indices(rig, op->in[KV_POSITIONS].shape[0], 1);
    int32_t *floors = op->in[KV_FLOORS].data;
    for (size_t row = 0; row < op->in[KV_FLOORS].shape[0]; row++)
        floors[row] = row && starts[row] == starts[row - 1]
                          ? floors[row - 1]
                          : (int32_t)random_below(&rig->seed, (size_t)positions[row] + 1);
}

static void run_to_finite(struct rig *rig, struct op *op, size_t width) {
    op->out[0] = rig_floats(rig, op->in[KV_ROWS].shape[0], width);
    rig_run(rig, op);
    for (size_t row = 0; row < op->out[0].shape[0]; row++)
        for (size_t i = 0; i < width; i++)
            require(isfinite(tensor_floats(&op->out[0], row)[i]));
}

static void attention(struct rig *rig, size_t index) {
    static const size_t head_sizes[] = {2, 16, 20, 48, 64, 80, 128}, groups[] = {1, 2, 3, 4, 7};
    static const enum dtype types[] = {DTYPE_F32, DTYPE_F16, DTYPE_F16, DTYPE_I8};
    size_t head_size = head_sizes[index % COUNT_OF(head_sizes)], n_kv_heads = 1 + index % 2;
    size_t lengths[MAX_SEQUENCES] = {0}, n_rows[MAX_SEQUENCES] = {0};
    pick_sequences(rig, index, lengths, n_rows);
    struct op op = {OP_KV_APPEND};
    make_cache(rig, &op, RIG_PICK(rig, types), n_kv_heads, head_size);
    size_t total = set_rows(rig, &op, lengths, lengths);
    op.in[KV_ROWS] = rig_floats(rig, total, n_kv_heads * head_size);
    op.in[KV_VALUE_ROWS] = rig_floats(rig, total, n_kv_heads * head_size);
    tensor_floats(&op.in[KV_VALUE_ROWS], 0)[0] = 1e9f; /* saturates */
    rig_run(rig, &op);

    op.kind = OP_ATTENTION;
    size_t width = n_kv_heads * RIG_PICK(rig, groups) * head_size;
    total = set_rows(rig, &op, lengths, n_rows);
    op.in[KV_ROWS] = rig_floats(rig, total, width);
    op.in[KV_VALUE_ROWS] = (struct tensor){0};
    pick_view(rig, &op, width / head_size, true);
    run_to_finite(rig, &op, width);
}

/* ---- Records ---- */

static const size_t record_sizes[] = {1, 16, 22, 40, 64, 100}, head_counts[] = {1, 3, 16, 17, 70};

/* A cache that is full of NaNs but for the sequences' entries. Some are equal, to make ties. */
static struct tensor fill_records(struct rig *rig, const struct op *like, size_t size, size_t rate,
                                  const size_t *lengths) {
    static const enum dtype types[] = {DTYPE_F32, DTYPE_F16, DTYPE_Q8_0};
    enum dtype type = RIG_PICK(rig, types);
    size_t n_slots = div_up(KV_PAGE_TOKENS, rate), n_bytes = dtype_row_bytes(type, size);
    size_t all_bytes = N_PAGES * n_slots * n_bytes;
    struct op op = {OP_LATENT_APPEND, {.rate = (uint32_t)rate}, .in[KV_PAGES] = like->in[KV_PAGES]};
    op.in[LATENT_RECORDS] =
        (struct tensor){memset(rig_memory(rig, all_bytes, false), 0xff, all_bytes), type, 3,
                        .shape = {N_PAGES, n_slots, size}, .stride = {n_slots * n_bytes, n_bytes}};
    op.in[KV_ROWS] = rig_floats(rig, set_rows(rig, &op, lengths, lengths), size);
    for (size_t row = 0; row < op.in[KV_ROWS].shape[0]; row += 3)
        memset(tensor_floats(&op.in[KV_ROWS], row), 0, size * sizeof(float));
    rig_run(rig, &op);
    return op.in[LATENT_RECORDS];
}

static struct tensor select_entries(struct rig *rig, const struct op *like, const size_t *lengths) {
    static const uint32_t counts[] = {1, 5, 40, 300};
    size_t size = RIG_PICK(rig, record_sizes), n_heads = RIG_PICK(rig, head_counts);
    size_t n_rows = like->in[KV_ROWS].shape[0], k = RIG_PICK(rig, counts);
    struct op op = *like;
    op.kind = OP_INDEX;
    op.params.n_parts = (uint32_t)k;
    op.params.n_positions = SEQUENCE_PAGES * KV_PAGE_TOKENS;
    op.in[LATENT_RECORDS] = fill_records(rig, like, size, max_size(1, op.params.rate), lengths);
    op.in[KV_ROWS] = rig_floats(rig, n_rows, n_heads * size);
    op.in[INDEX_WEIGHTS] = rig_floats(rig, n_rows, n_heads);
    op.out[0] = tensor_matrix(rig_indices(rig, n_rows * k, 1).data, DTYPE_I32, n_rows, k);
    rig_run(rig, &op);
    return op.out[0];
}

static void latent_attention(struct rig *rig, size_t index) {
    static const uint32_t rates[] = {0, 0, 0, 2, 3, 48};
    size_t size = RIG_PICK(rig, record_sizes), n_heads = RIG_PICK(rig, head_counts);
    size_t lengths[MAX_SEQUENCES] = {0}, n_rows[MAX_SEQUENCES] = {0};
    pick_sequences(rig, index, lengths, n_rows);
    n_heads = n_rows[0] + n_rows[1] + n_rows[2] > 6 ? min_size(n_heads, 3) : n_heads;
    struct op op = {OP_LATENT_ATTENTION, {.rate = RIG_PICK(rig, rates)}};
    op.params.head_size = (uint32_t)(one_in(rig, 2) ? size : div_up(2 * size, 3));
    shuffle_pages(rig, &op);
    op.in[LATENT_RECORDS] = fill_records(rig, &op, size, 1, lengths);
    op.in[KV_ROWS] = rig_floats(rig, set_rows(rig, &op, lengths, n_rows), n_heads * size);
    op.in[LATENT_POOLED_STARTS] = op.in[KV_PAGE_STARTS];
    if (op.params.rate)
        op.in[LATENT_POOLED] = fill_records(rig, &op, size, op.params.rate, lengths);
    if (index % 2)
        op.in[LATENT_SELECTION] = select_entries(rig, &op, lengths);
    pick_view(rig, &op, n_heads, op.params.rate || index % 2 == 0);
    run_to_finite(rig, &op, n_heads * op.params.head_size);
}

/* A drafter's rows come in blocks, and some rows of a step are not stored. */
static void attention_in_blocks(struct rig *rig, size_t index) {
    size_t lengths[MAX_SEQUENCES] = {258, 40, 515}, n_rows[MAX_SEQUENCES] = {5, 5, 5};
    struct op op = {OP_KV_APPEND};
    make_cache(rig, &op, DTYPE_F16, 1, 16);
    size_t total = set_rows(rig, &op, lengths, lengths);
    op.in[KV_ROWS] = op.in[KV_VALUE_ROWS] = rig_floats(rig, total, 16);
    rig_run(rig, &op);
    op.in[KV_ROWS] = op.in[KV_VALUE_ROWS] = rig_floats(rig, total, 16);
    for (size_t row = 0; row < total; row += 2)
        *(int32_t *)tensor_row(&op.in[KV_PAGE_STARTS], row) = KV_NOT_STORED;
    rig_run(rig, &op);

    op.kind = OP_ATTENTION;
    op.params = (struct op_params){
        .scale = 0.5f, .window = index % 3 * 150, .block_rows = 5, .is_two_way = index % 2};
    op.in[KV_ROWS] = rig_floats(rig, set_rows(rig, &op, lengths, n_rows), 16 * (1 + index));
    op.in[KV_VALUE_ROWS] = (struct tensor){0};
    run_to_finite(rig, &op, 16 * (1 + index));
}

static void pool(struct rig *rig, size_t index) {
    size_t size = RIG_PICK(rig, record_sizes), rate = 2 + index % 5,
           n_values = size * (1 + index % 2);
    size_t lengths[MAX_SEQUENCES] = {70, 3, 9}, slot_bytes = 2 * n_values * sizeof(float);
    struct op op = {OP_POOL, {.head_size = (uint32_t)size, .rate = (uint32_t)rate}};
    shuffle_pages(rig, &op);
    op.in[LATENT_RECORDS] =
        (struct tensor){rig_floats(rig, 1, 2 * n_values * N_PAGES * KV_PAGE_TOKENS).data, DTYPE_F32,
                        3, .shape = {N_PAGES, KV_PAGE_TOKENS, 2 * n_values},
                        .stride = {KV_PAGE_TOKENS * slot_bytes, slot_bytes}};
    op.in[KV_ROWS] = rig_floats(rig, set_rows(rig, &op, lengths, lengths), 1);
    op.in[POOL_BIAS] = rig_floats(rig, 1, rate * n_values);
    run_to_finite(rig, &op, size);
}

const struct trials attention_trials[] = {
    {"attention_over_ragged_rows_pages_and_windows", 126, attention},
    {"latent_attention_over_windows_pooled_entries_and_selections", 120, latent_attention},
    {"attention_in_a_drafters_blocks", 12, attention_in_blocks},
    {"pooling_groups_of_tokens", 10, pool},
    {NULL},
};
