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
    for (size_t row = first; row < end; row++)
        memcpy(tensor_row(&op->out[0], row), tensor_row(source, tensor_index(&op->in[0], row)),
               dtype_row_bytes(source->type, source->shape[1]));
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
    for (size_t row = first; row < end; row++) {
        float *out = tensor_floats(&op->out[0], row);
        for (const struct tensor *part = op->in; part < op->in + 2; out += part++->shape[1])
            memcpy(out, tensor_floats(part, row), part->shape[1] * sizeof *out);
    }
}
