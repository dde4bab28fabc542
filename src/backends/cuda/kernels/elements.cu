/* The operators whose results are all independent: a thread has one element of a row. */
#include "backends/cuda/kernels/simt.h"
#include "ops/experts.h"
#include "ops/latent.h"
#include "ops/sample.h"

DEVICE float integer_weight(enum dtype type, const uint32_t *chunk, unsigned output,
                            unsigned input) {
    unsigned block = input / QUANT_BLOCK, half = input % QUANT_BLOCK / 16, quad = output % QUADS;
    unsigned lane = 4 * quad + input % 16 / 4, reg = output / QUADS + 2 * half;
    struct field low = low_field(type, block, reg), high = high_field(type, block, reg);
    uint32_t codes = chunk[code_index(type, lane, low.word)] >> low.shift & low.mask;
    if (has_high_field(type))
        codes |= (chunk[code_index(type, lane, high.word)] >> high.shift & high.mask)
                 << low_bits(type);
    struct quant_block header;
    unpack_scales(chunk[scale_index(type, quad, block)],
                  chunk[scale_index(type, quad, factor_word(type, block, 0))],
                  chunk[scale_index(type, quad, factor_word(type, block, 1))], output / QUADS,
                  &header);
    if (half && quant_formats[type].n_scales == 2) /* an index would put the header in memory */
        header.multipliers[0] = header.multipliers[1];
    return quant_scale(type, &header, 0) *
               (float)quant_integer(type, (uint8_t)(codes >> 8 * (input % 4))) +
           (quant_formats[type].has_minimum ? quant_minimum(type, &header, 0) : 0.0f);
}

DEVICE float float_weight(enum dtype type, const char *chunk, unsigned output, unsigned input) {
    const char *own = chunk + float_weight_offset(type, output, input);
    if (dtype_is_fp8(type))
        return fp8_to_f32(*(const uint8_t *)own) *
               ((const float *)chunk)[scale_index(type, output % QUADS, 2 + output / QUADS)];
    if (type == DTYPE_F32)
        return *(const float *)own;
    return type == DTYPE_F16 ? f16_to_f32(*(const uint16_t *)own)
                             : bf16_to_f32(*(const uint16_t *)own);
}

KERNEL(embed, ELEMENT_THREADS) {
    const struct tensor *weight = &args->op.in[1];
    size_t token = tensor_index(&args->op.in[0], block_x()), i = thread_item();
    if (i >= weight->shape[1])
        return;
    const char *chunk = (const char *)weight->data + token / PANEL * panel_bytes(weight) +
                        i / CHUNK * weight_chunk_bytes(weight->type);
    tensor_floats(&args->op.out[0], block_x())[i] =
        family_of(weight->type) == FAMILY_INTEGER
            ? integer_weight(weight->type, (const uint32_t *)chunk, token % PANEL, i % CHUNK)
            : float_weight(weight->type, chunk, token % PANEL, i % CHUNK);
}

/* Of 32-bit elements. */
KERNEL(gather, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t width = op->in[1].shape[1], i = thread_item();
    if (i < op->in[0].shape[1] * width)
        tensor_ints(&op->out[0], block_x())[i] = tensor_ints(
            &op->in[1], (size_t)tensor_ints(&op->in[0], block_x())[i / width])[i % width];
}

KERNEL(feed, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t row = (size_t)block_x() * ELEMENT_THREADS + thread_index();
    if (row >= op->in[0].shape[0])
        return;
    int32_t token = *tensor_ints(&op->in[0], row);
    if (token < 0)
        token = ((const struct sample_result *)tensor_bytes(&op->in[1], ~(uint32_t)token))->token;
    *tensor_ints(&op->out[0], row) = token == SAMPLE_FAILED ? 0 : token;
}

KERNEL(join, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t n_heads = max_size(1, op->params.n_parts), i = thread_item();
    size_t n_a = op->in[0].shape[1] / n_heads, n_b = op->in[1].shape[1] / n_heads;
    size_t head = i / (n_a + n_b), at = i % (n_a + n_b);
    if (head < n_heads)
        tensor_floats(&op->out[0], block_x())[i] =
            at < n_a ? tensor_floats(&op->in[0], block_x())[head * n_a + at]
                     : tensor_floats(&op->in[1], block_x())[head * n_b + at - n_a];
}

KERNEL(slice, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t n = op->params.head_size, i = thread_item();
    if (i < n)
        tensor_floats(&op->out[0], block_x())[i] =
            tensor_floats(&op->in[0], block_x())[op->params.part * n + i];
}

/* Add, multiply, activate and scale. */
KERNEL(pointwise, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t i = thread_item();
    if (i >= op->in[0].shape[1])
        return;
    float x = tensor_floats(&op->in[0], block_x())[i], limit = op->params.gate.limit;
    if (op->kind == OP_ADD)
        x += op_broadcast_row(&op->in[1], block_x())[i];
    else if (op->kind == OP_MULTIPLY)
        x *= op_gate(&op->params, op_broadcast_row(&op->in[1], block_x())[i]);
    else if (op->kind == OP_ACTIVATE)
        x = op_activate(&op->params, x);
    else
        x = limit > 0 ? limit * fmath_tanh(x * op->params.scale / limit) : x * op->params.scale;
    tensor_floats(&op->out[0], block_x())[i] = x;
}

KERNEL(combine, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t n_parts = op->params.n_parts, width = op->in[COMBINE_PARTS].shape[1] / n_parts,
           i = thread_item();
    if (i >= op->out[0].shape[1])
        return;
    const float *parts = tensor_floats(&op->in[COMBINE_PARTS], block_x()) + i % width;
    const float *weights = tensor_floats(&op->in[COMBINE_WEIGHTS], block_x()) + i / width * n_parts;
    float sum = 0.0f;
    for (size_t j = 0; j < n_parts; j++)
        sum = fmaf(weights[j], parts[j * width], sum);
    if (tensor_exists(&op->in[COMBINE_SHARED]))
        sum += tensor_floats(&op->in[COMBINE_SHARED], block_x())[i];
    tensor_floats(&op->out[0], block_x())[i] = sum;
}

DEVICE float pool_channel(const struct op *op, const struct entries *tokens, size_t channel) {
    size_t rate = op->params.rate, size = op->out[0].shape[1],
           n_values = tokens->cache->shape[2] / 2;
    size_t first = tokens->end - min_size(tokens->end, n_values / size * rate);
    float highest = -INFINITY, total = 0.0f, sum = 0.0f;
    for (int is_summing = 0; is_summing < 2; is_summing++) {
        for (size_t p = first; p < tokens->end; p++) {
            size_t at = channel + (p + rate < tokens->end ? 0 : n_values - size);
            const float *value = (const float *)entries_record(tokens, p) + at;
            float gate =
                value[n_values] + ((const float *)op->in[POOL_BIAS].data)[p % rate * n_values + at];
            if (!is_summing) {
                highest = gate > highest ? gate : highest;
                continue;
            }
            float weight = fmath_exp(gate - highest);
            total += weight;
            sum = fmaf(weight, *value, sum);
        }
    }
    return sum / total;
}

KERNEL(pool, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t n_tokens = tensor_index(&op->in[KV_POSITIONS], block_x()) + 1, channel = thread_item();
    if (channel >= op->out[0].shape[1])
        return;
    float y = 0.0f;
    if (n_tokens % op->params.rate == 0) {
        struct entries tokens = {&op->in[LATENT_RECORDS], kv_row_pages(op, block_x()), 1, 0,
                                 n_tokens};
        y = pool_channel(op, &tokens, channel);
    }
    tensor_floats(&op->out[0], block_x())[channel] = y;
}

KERNEL(rope_table, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t n = op->in[1].shape[1], own = tensor_index(&op->in[0], block_x()), i = thread_item();
    if (i >= n)
        return;
    float angle =
        (float)(own - own % max_size(1, op->params.rate)) * ((const float *)op->in[1].data)[i];
    double sine, cosine;
    fmath_sincos(angle, &sine, &cosine);
    tensor_floats(&op->out[0], block_x())[i] = (float)cosine * op->params.scale;
    tensor_floats(&op->out[0], block_x())[i + n] = (float)sine * op->params.scale;
}
