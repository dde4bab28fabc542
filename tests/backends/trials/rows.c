/* Products, norms, RoPE, the operators that only move rows, and sampling. */
#include "backends/trials/trials.h"

#include "ops/convert.h"
#include "ops/fp8.h"
#include "ops/quant.h"
#include "ops/sample.h"

static const size_t widths[] = {1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257};
static const size_t row_counts[] = {0, 1, 2, 3, 4, 5, 6, 7, 11, 13, 25};
static const enum activation activations[] = {ACTIVATION_NONE,     ACTIVATION_RELU,
                                              ACTIVATION_SILU,     ACTIVATION_GELU_TANH,
                                              ACTIVATION_GELU_ERF, ACTIVATION_SIGMOID};

/* Rows of very different sizes, some with zeros, ties, subnormals or values that are not finite. */
static struct tensor awkward_floats(struct rig *rig, size_t n_rows, size_t n_columns) {
    static const float sizes[] = {1, 1, 1, 1, 30, 200, 1e6f, 1e-17f, 1e-30f, 1e-39f, 0};
    static const float oddities[] = {0.0f, -0.0f, 1e-45f, 1e30f, INFINITY, -INFINITY, NAN};
    struct tensor x = rig_floats(rig, n_rows, n_columns);
    for (size_t row = 0; row < n_rows; row++) {
        float size = RIG_PICK(rig, sizes), *values = tensor_floats(&x, row);
        bool is_extreme = one_in(rig, 8);
        for (size_t i = 0; i < n_columns; i++)
            values[i] = size * (is_extreme ? -1.0f : values[i]);
        if (one_in(rig, 8)) {
            size_t column = random_below(&rig->seed, n_columns);
            values[column] = RIG_PICK(rig, oddities);
        }
    }
    return x;
}

static void try_matmul(struct rig *rig, enum dtype type, size_t n_rows, size_t n_inputs) {
    struct op op = {OP_MATMUL, {.activation = RIG_PICK(rig, activations)}};
    op.params.is_gated = one_in(rig, 3);
    op.params.gate = rig_gate(rig);
    size_t n_branches = op.params.is_gated ? 2 : 1 + random_below(&rig->seed, 3);
    op.in[MATMUL_X] = awkward_floats(rig, n_rows, n_inputs);
    for (size_t b = 0; b < n_branches; b++) {
        bool is_gate = op.params.is_gated && b == 1;
        size_t n_outputs = is_gate ? op.out[0].shape[1] : RIG_PICK(rig, widths);
        n_outputs = n_inputs > 1024 ? min_size(n_outputs, 17) : n_outputs;
        op.in[MATMUL_WEIGHT + b] = rig_weight(rig, type, n_outputs, n_inputs);
        if (one_in(rig, 2))
            op.in[MATMUL_BIAS + b] = rig_floats(rig, 1, n_outputs);
        if (!is_gate)
            op.out[b] = rig_floats(rig, n_rows, n_outputs);
    }
    if (one_in(rig, 2))
        op.in[MATMUL_RESIDUAL] = rig_floats(rig, n_rows, op.out[0].shape[1]);
    rig_run(rig, &op);
}

static size_t pick_inputs(struct rig *rig, enum dtype type) {
    size_t block = dtype_table[type].block_values;
    return quant_formats[type].is_k ? block * (1 + random_below(&rig->seed, 2))
                                    : RIG_PICK(rig, widths);
}

static void small_matmul(struct rig *rig, size_t index) {
    enum dtype type = (enum dtype)(index % N_WEIGHT_TYPES);
    try_matmul(rig, type, row_counts[index / N_WEIGHT_TYPES % COUNT_OF(row_counts)],
               pick_inputs(rig, type));
}

static void banded_matmul(struct rig *rig, size_t index) {
    static const enum dtype types[] = {DTYPE_F32, DTYPE_BF16, DTYPE_Q4_0};
    try_matmul(rig, types[index], 131, 4100);
}

/* Long enough for several rounds and stages, and with rows on either side of a tile's. */
static void long_matmul(struct rig *rig, size_t index) {
    static const size_t n_rows[] = {1, 9, 33, 70};
    enum dtype type = (enum dtype)(index % N_WEIGHT_TYPES);
    size_t n_inputs = index / N_WEIGHT_TYPES < 2 ? 2304 : 768;
    try_matmul(rig, type, n_rows[index / N_WEIGHT_TYPES],
               n_inputs - (quant_formats[type].is_k ? 0 : 7 * index));
}

static void embed(struct rig *rig, size_t index) {
    enum dtype type = (enum dtype)(index % N_WEIGHT_TYPES);
    size_t width = pick_inputs(rig, type), n_tokens = RIG_PICK(rig, widths);
    struct op op = {OP_EMBED};
    op.in[0] = rig_indices(rig, 9, n_tokens);
    op.in[1] = rig_weight(rig, type, n_tokens, width);
    op.out[0] = rig_floats(rig, 9, width);
    rig_run(rig, &op);
}

/* Returns the product, and also looks up some rows. */
static struct tensor multiply_and_embed(struct rig *rig, struct tensor x, struct tensor weight) {
    struct op embed = {OP_EMBED, .in = {rig_indices(rig, 40, weight.shape[0]), weight}};
    embed.out[0] = rig_floats(rig, 40, weight.shape[1]);
    rig_run(rig, &embed);
    struct op op = {OP_MATMUL, .in = {[MATMUL_X] = x, [MATMUL_WEIGHT] = weight}};
    op.out[0] = rig_floats(rig, x.shape[0], weight.shape[0]);
    rig_run(rig, &op);
    return op.out[0];
}

/* Each output has its own exponent, and each row of activations its own size. */
static void mxfp4_exponents(struct rig *rig, size_t index) {
    static const float sizes[] = {1, 1e-25f, 1e-6f, 1e6f, 1e25f, 0};
    size_t n_inputs = QUANT_BLOCK * (1 + index), row_bytes = dtype_row_bytes(DTYPE_MXFP4, n_inputs);
    uint8_t *rows = rig_memory(rig, 256 * row_bytes, false);
    for (size_t i = 0; i < 256 * row_bytes; i++)
        rows[i] = (uint8_t)(i % dtype_table[DTYPE_MXFP4].block_bytes ? random_u64(&rig->seed)
                                                                     : i / row_bytes);
    struct tensor x = rig_floats(rig, COUNT_OF(sizes), n_inputs);
    for (size_t row = 0; row < COUNT_OF(sizes); row++)
        for (size_t i = 0; i < n_inputs; i++)
            tensor_floats(&x, row)[i] *= sizes[row];
    multiply_and_embed(rig, x, rig_weight_of(rig, DTYPE_MXFP4, 256, n_inputs, rows));
}

/* NaN codes are rare, and some of them lie beyond the row's end, where they must not count. */
static void fill_awkward_fp8(struct rig *rig, uint8_t *block) {
    static const float oddities[] = {0.0f,     -0.0f,     1e-44f, -1e-38f, 0x1.fffffep119f,
                                     0x1p120f, -INFINITY, NAN};
    float scale = one_in(rig, 6) ? RIG_PICK(rig, oddities) : random_float(&rig->seed);
    memcpy(block, &scale, sizeof scale);
    for (size_t i = sizeof scale; i < FP8_BLOCK_BYTES; i++) {
        block[i] = (uint8_t)random_u64(&rig->seed);
        block[i] -= fp8_is_nan(block[i]) && !one_in(rig, 10);
    }
}

static void fp8_beside_f32(struct rig *rig, size_t index) {
    size_t n_outputs = 70, n_inputs = widths[index % COUNT_OF(widths)], n_rows = 1 + index % 9;
    size_t row_bytes = dtype_row_bytes(DTYPE_FP8, n_inputs);
    uint8_t *rows = rig_memory(rig, n_outputs * row_bytes, false);
    for (size_t at = 0; at < n_outputs * row_bytes; at += FP8_BLOCK_BYTES)
        fill_awkward_fp8(rig, rows + at);
    float *widened = rig_memory(rig, n_outputs * n_inputs * sizeof *widened, false);
    for (size_t row = 0; row < n_outputs; row++)
        convert_to_f32(DTYPE_FP8, rows + row * row_bytes, n_inputs, widened + row * n_inputs);

    struct tensor x = awkward_floats(rig, n_rows, n_inputs);
    struct tensor expected =
        multiply_and_embed(rig, x, rig_weight_of(rig, DTYPE_F32, n_outputs, n_inputs, widened));
    for (enum dtype type = DTYPE_FP8; type <= DTYPE_FP8_SEPARATE; type++) {
        struct tensor y =
            multiply_and_embed(rig, x, rig_weight_of(rig, type, n_outputs, n_inputs, rows));
        for (size_t row = 0; row < n_rows; row++)
            for (size_t i = 0; i < n_outputs; i++) {
                float a = tensor_floats(&y, row)[i], b = tensor_floats(&expected, row)[i];
                require(f32_bits(a) == f32_bits(b) || (isnan(a) && isnan(b)));
            }
    }
}

static void awkward_fp8_embedding(struct rig *rig, size_t index) {
    size_t n_inputs = widths[index], n_bytes = 70 * dtype_row_bytes(DTYPE_FP8, n_inputs);
    uint8_t *rows = rig_memory(rig, n_bytes, false);
    for (size_t at = 0; at < n_bytes; at += FP8_BLOCK_BYTES)
        fill_awkward_fp8(rig, rows + at);
    struct op op = {OP_EMBED, .in = {rig_indices(rig, 40, 70)}};
    op.in[1] = rig_weight_of(rig, DTYPE_FP8, 70, n_inputs, rows);
    op.out[0] = rig_floats(rig, 40, n_inputs);
    rig_run(rig, &op);
}

static void move_rows(struct rig *rig, size_t index) {
    size_t n_rows = 1 + 9 * index, width = RIG_PICK(rig, widths), n_parts = 1 + index % 3;
    struct op gather = {OP_GATHER, .in = {tensor_matrix(rig_indices(rig, n_rows * n_parts, 5).data,
                                                        DTYPE_I32, n_rows, n_parts)}};
    gather.in[1] = rig_floats(rig, 5, width);
    gather.out[0] = rig_floats(rig, n_rows, n_parts * width);
    rig_run(rig, &gather);

    struct op join = {OP_JOIN,
                      {.n_parts = n_parts > 1 ? (uint32_t)n_parts : 0},
                      {gather.out[0], rig_floats(rig, n_rows, 7 * n_parts)}};
    join.out[0] = rig_floats(rig, n_rows, n_parts * (width + 7));
    rig_run(rig, &join);

    struct op slice = {
        OP_SLICE, {.head_size = (uint32_t)width, .part = (uint32_t)n_parts - 1}, {gather.out[0]}};
    slice.out[0] = rig_floats(rig, n_rows, width);
    rig_run(rig, &slice);

    struct sample_result *picks = rig_memory(rig, 2 * sizeof *picks, false);
    picks[0].token = 77;
    picks[1].token = SAMPLE_FAILED;
    struct op feed = {OP_FEED, .in = {rig_indices(rig, n_rows, 1000),
                                      tensor_matrix(picks, DTYPE_U8, 2, sizeof *picks)}};
    for (size_t row = 0; row < n_rows; row += 3)
        *(int32_t *)tensor_row(feed.in, row) = sample_feed_token(row % 2);
    feed.out[0] = rig_indices(rig, n_rows, 1);
    rig_run(rig, &feed);
}

/* Gives an operator its first input, and an output that is sometimes the same memory. */
static void run_on_rows(struct rig *rig, struct op *op, size_t n_rows, size_t width) {
    op->in[0] = awkward_floats(rig, n_rows, width);
    op->out[0] = one_in(rig, 2) ? op->in[0] : rig_floats(rig, n_rows, width);
    rig_run(rig, op);
}

static void elementwise(struct rig *rig, size_t index) {
    static const enum op_kind kinds[] = {OP_ADD, OP_MULTIPLY, OP_ACTIVATE, OP_ACTIVATE, OP_SCALE};
    size_t n_rows = index < 4 ? 700 : RIG_PICK(rig, row_counts), width = RIG_PICK(rig, widths);
    struct op op = {kinds[index % COUNT_OF(kinds)],
                    {.activation = RIG_PICK(rig, activations), .scale = 0.3f}};
    op.params.gate = rig_gate(rig);
    if (op.kind == OP_ADD || op.kind == OP_MULTIPLY)
        op.in[1] = awkward_floats(rig, one_in(rig, 2) ? 1 : n_rows, width);
    run_on_rows(rig, &op, n_rows, width);
}

static void norm(struct rig *rig, size_t index) {
    size_t width = index % 25 ? widths[index % COUNT_OF(widths)] : 5003,
           n_rows = RIG_PICK(rig, row_counts);
    struct op op = {OP_NORM, {.is_centred = one_in(rig, 2), .epsilon = 1e-5f}};
    op.params.head_size = (uint32_t)width;
    if (!one_in(rig, 4))
        op.in[1] = rig_floats(rig, 1, width);
    if (one_in(rig, 2))
        op.in[2] = rig_floats(rig, 1, width);
    run_on_rows(rig, &op, n_rows, width * (1 + index % 3));
}

static void rope(struct rig *rig, size_t index) {
    size_t n = widths[index % COUNT_OF(widths)], n_rows = RIG_PICK(rig, row_counts);
    size_t head_size = 2 * n + (one_in(rig, 3) ? 6 : 0);
    struct op table = {OP_ROPE_TABLE, {.scale = 1.25f, .rate = (uint32_t)index % 5}};
    table.in[0] = rig_indices(rig, n_rows, 1 << 20);
    table.in[1] = rig_floats(rig, 1, n);
    table.out[0] = rig_floats(rig, n_rows, 2 * n);
    rig_run(rig, &table);
    struct op op = {OP_ROPE, {.epsilon = 1e-6f, .head_size = (uint32_t)head_size}};
    op.params.is_paired = one_in(rig, 3);
    op.params.is_reversed = one_in(rig, 3);
    op.in[1] = table.out[0];
    if (one_in(rig, 2))
        op.in[2] = rig_floats(rig, 1, head_size);
    run_on_rows(rig, &op, n_rows, head_size * (1 + index % 3));
}

static struct sample_settings random_settings(struct rig *rig, size_t n_vocab) {
    static const float temperatures[] = {0, 1e-30f, 0.3f, 1, 1, 5, 1e6f};
    static const float top_ps[] = {1, 1, 0.999f, 0.9f, 0.3f, 1e-9f}, min_ps[] = {0, 0, 0.05f, 1};
    static const uint32_t top_ks[] = {0, 0, 0, 1, 2, 40, 1500};
    struct sample_settings settings = {.seed = random_u64(&rig->seed),
                                       .repetition_penalty = 1.3f,
                                       .presence_penalty = 0.5f,
                                       .frequency_penalty = -0.25f};
    settings.position = (uint32_t)random_below(&rig->seed, 9999);
    settings.forced_token = one_in(rig, 9) ? (int32_t)random_below(&rig->seed, n_vocab) : -1;
    settings.temperature = RIG_PICK(rig, temperatures);
    settings.top_p = RIG_PICK(rig, top_ps);
    settings.min_p = RIG_PICK(rig, min_ps);
    settings.top_k = RIG_PICK(rig, top_ks);
    settings.n_top = (uint32_t)random_below(&rig->seed, ISOTILE_MAX_TOP_LOGPROBS + 1);
    settings.n_adjustments = (uint32_t)random_below(&rig->seed, min_size(n_vocab, 4) + 1);
    return settings;
}

static void sample(struct rig *rig, size_t index) {
    static const size_t vocabularies[] = {1, 2, 15, 16, 17, 300, 2049, 9001};
    static const struct sample_adjustment adjustments[] = {
        {0, -100.0f}, {1, 0.0f, 1, 0}, {3, 2.0f, 0, 3}, {2, -INFINITY, 1, 1}};
    size_t n_vocab = vocabularies[index % COUNT_OF(vocabularies)], n_rows = index == 5 ? 70 : 24;
    struct op op = {OP_SAMPLE};
    op.in[SAMPLE_LOGITS] = awkward_floats(rig, n_rows, n_vocab);
    struct sample_settings *settings = rig_memory(rig, n_rows * sizeof *settings, false);
    size_t n_words = div_up(n_vocab, 32);
    uint32_t *masks = rig_memory(rig, n_rows * n_words * sizeof *masks, false);
    op.in[SAMPLE_MASKS] = tensor_matrix(masks, DTYPE_I32, n_rows * n_words, 1);
    for (size_t row = 0; row < n_rows; row++) {
        settings[row] = random_settings(rig, n_vocab);
        settings[row].has_mask = one_in(rig, 2);
        settings[row].first_mask_word = (uint32_t)(row * n_words);
        for (size_t word = 0; word < n_words; word++)
            masks[row * n_words + word] =
                one_in(rig, 1 + row) ? (uint32_t)random_u64(&rig->seed) : 0;
        if (n_vocab < 4)
            settings[row].n_adjustments = 1;
        float *logits = tensor_floats(&op.in[SAMPLE_LOGITS], row);
        for (size_t t = 0; row % 3 == 0 && t < n_vocab; t++)
            logits[t] = roundf(4 * logits[t]); /* many ties */
    }
    op.in[SAMPLE_SETTINGS] = tensor_matrix(settings, DTYPE_U8, n_rows, sizeof *settings);
    void *own_adjustments =
        memcpy(rig_memory(rig, sizeof adjustments, false), adjustments, sizeof adjustments);
    op.in[SAMPLE_ADJUSTMENTS] = tensor_matrix(own_adjustments, DTYPE_U8, 4, sizeof *adjustments);
    if (index % 5 == 4) {
        int32_t *ids = rig_memory(rig, round_up(n_vocab, 16) * sizeof *ids, false);
        for (size_t t = 0; t < n_vocab; t++)
            ids[t] = (int32_t)(3 * t + 1);
        op.in[SAMPLE_TOKEN_IDS] = tensor_matrix(ids, DTYPE_I32, n_vocab, 1);
    }
    size_t size = sizeof(struct sample_result);
    op.out[0] = tensor_matrix(rig_memory(rig, n_rows * size, true), DTYPE_U8, n_rows, size);
    rig_run(rig, &op);
}

const struct trials row_trials[] = {
    {"matmul_of_every_type_and_awkward_size", 3 * COUNT_OF(row_counts) * N_WEIGHT_TYPES,
     small_matmul},
    {"matmul_of_more_rows_than_fit_the_cache", 3, banded_matmul},
    {"embedding_from_packed_weights", 4 * N_WEIGHT_TYPES, embed},
    {"mxfp4_with_every_exponent", 6, mxfp4_exponents},
    {"both_fp8_layouts_give_the_bits_of_the_widened_matrix", 3 * COUNT_OF(widths), fp8_beside_f32,
     .is_cpu_only = true},
    {"add_multiply_and_activations", 160, elementwise},
    {"rms_and_layer_norms", 100, norm},
    {"rope_with_and_without_a_norm", 84, rope},
    {"sampling_with_ties_filters_penalties_and_masks", 120, sample},
    {"long_products_of_every_type", 4 * N_WEIGHT_TYPES, long_matmul},
    {"embedding_from_fp8_with_odd_scales_and_codes", COUNT_OF(widths), awkward_fp8_embedding},
    {"gather_join_and_feed", 32, move_rows},
    {NULL},
};
