/* The operators that only move rows. */
#include "ops/convert.h"
#include "ops/definitions.h"
#include "ops/sample.h"

void define_embed(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const struct tensor *weight = &op->in[1];
    size_t width = weight->shape[1], row_bytes = dtype_row_bytes(weight->type, width);
    for (size_t row = first; row < end; row++) {
        const char *stored = (const char *)weight->data + tensor_index(&op->in[0], row) * row_bytes;
        convert_to_f32(weight->type, stored, width, tensor_floats(&op->out[0], row));
    }
}

void define_gather(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const struct tensor *source = &op->in[1];
    size_t n_bytes = dtype_row_bytes(source->type, source->shape[1]);
    for (size_t row = first; row < end; row++) {
        const int32_t *indices = tensor_row(&op->in[0], row);
        char *out = tensor_row(&op->out[0], row);
        for (size_t i = 0; i < op->in[0].shape[1]; i++)
            memcpy(out + i * n_bytes, tensor_row(source, (size_t)indices[i]), n_bytes);
    }
}

void define_feed(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    for (size_t row = first; row < end; row++) {
        int32_t token = *(const int32_t *)tensor_row(&op->in[0], row);
        if (token < 0)
            token = ((const struct sample_result *)tensor_row(&op->in[1], ~(uint32_t)token))->token;
        /* The row after a failed one is dropped, but must still be a row of the embedding. */
        *(int32_t *)tensor_row(&op->out[0], row) = token == SAMPLE_FAILED ? 0 : token;
    }
}

void define_join(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n_heads = max_size(1, op->params.n_parts);
    for (size_t row = first; row < end; row++) {
        float *out = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < 2 * n_heads; i++) {
            size_t n = op->in[i % 2].shape[1] / n_heads;
            memcpy(out, tensor_floats(&op->in[i % 2], row) + i / 2 * n, n * sizeof *out);
            out += n;
        }
    }
}

void define_slice(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n = op->params.head_size;
    for (size_t row = first; row < end; row++)
        memcpy(tensor_floats(&op->out[0], row),
               tensor_floats(&op->in[0], row) + op->params.part * n, n * sizeof(float));
}
