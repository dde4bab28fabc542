/* Weighted sums of the parts of a row, and the weights of a residual of several streams. */
#include "ops/definitions.h"
#include "ops/experts.h"

void define_combine(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n_parts = op->params.n_parts, width = op->in[COMBINE_PARTS].shape[1] / n_parts;
    const struct tensor *shared = &op->in[COMBINE_SHARED];
    for (size_t row = first; row < end; row++) {
        const float *parts = tensor_floats(&op->in[COMBINE_PARTS], row);
        const float *weights = tensor_floats(&op->in[COMBINE_WEIGHTS], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < op->out[0].shape[1]; i++) {
            float sum = 0.0f;
            for (size_t j = 0; j < n_parts; j++)
                sum = fmaf(weights[i / width * n_parts + j], parts[j * width + i % width], sum);
            y[i] = tensor_exists(shared) ? sum + tensor_floats(shared, row)[i] : sum;
        }
    }
}

/* Divides each of the n lines of a square matrix by its sum. */
static void normalise_lines(float *matrix, size_t n, size_t line_step, size_t step, float epsilon) {
    for (float *line = matrix; line < matrix + n * line_step; line += line_step) {
        float sum = 0.0f;
        for (size_t i = 0; i < n; i++)
            sum += line[i * step];
        for (size_t i = 0; i < n; i++)
            line[i * step] /= sum + epsilon;
    }
}

/* A softmax of each row, and then Sinkhorn's rounds, which even out columns and rows by turns. */
static void balance(float *matrix, size_t n, const struct op_params *params) {
    for (float *row = matrix; row < matrix + n * n; row += n) {
        float highest = -INFINITY;
        for (size_t i = 0; i < n; i++)
            highest = row[i] > highest ? row[i] : highest;
        for (size_t i = 0; i < n; i++)
            row[i] = fmath_exp(row[i] - highest);
    }
    normalise_lines(matrix, n, n, 1, 0.0f);
    for (size_t i = 0; i < n * n; i++)
        matrix[i] += params->epsilon;
    normalise_lines(matrix, n, 1, n, params->epsilon);
    for (size_t round = 1; round < params->n_rounds; round++) {
        normalise_lines(matrix, n, n, 1, params->epsilon);
        normalise_lines(matrix, n, 1, n, params->epsilon);
    }
}

void define_hyper_weights(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n = op->params.n_parts;
    const float *scales = op->in[HYPER_SCALES].data, *bases = op->in[HYPER_BASES].data;
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[HYPER_LOGITS], row);
        float *inward = tensor_floats(&op->out[HYPER_INWARD], row);
        for (size_t i = 0; i < n; i++)
            inward[i] = fmath_sigmoid(fmaf(x[i], scales[0], bases[i])) + op->params.epsilon;
        if (!tensor_exists(&op->out[HYPER_OUTWARD]))
            continue;
        float between[HYPER_MAX_STREAMS * HYPER_MAX_STREAMS] = {0};
        for (size_t i = 0; i < n * n; i++)
            between[i] = fmaf(x[2 * n + i], scales[2], bases[2 * n + i]);
        balance(between, n, &op->params);
        float *outward = tensor_floats(&op->out[HYPER_OUTWARD], row);
        for (size_t to = 0; to < n; to++) {
            for (size_t from = 0; from < n; from++)
                *outward++ = between[from * n + to];
            *outward++ = 2.0f * fmath_sigmoid(fmaf(x[n + to], scales[1], bases[n + to]));
        }
    }
}
