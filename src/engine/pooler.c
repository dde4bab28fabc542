#include "engine/pooler.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

isotile_status pooler_create(const struct model *model, const isotile_embedding_options *options,
                             struct pooler **out, isotile_error *err) {
    size_t width = model->config.width, n = options->n_dimensions ? options->n_dimensions : width;
    enum pooling_mode mode = model->pooling.mode;
    if (options->pooling)
        TRY(pooling_parse(options->pooling, &mode, err));
    if (mode == POOLING_NONE)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "this is a language model, and names no pooling; use an embedding model, "
                         "or set pooling to last or mean");
    if (options->n_dimensions > width)
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "this model's embeddings have %zu dimensions, and cannot be cut to %" PRIu64, width,
            options->n_dimensions);
    if ((unsigned)options->norm > ISOTILE_NORM_NONE)
        return error_set(err, ISOTILE_ERR_INVALID, "`norm` is no isotile_norm");
    struct pooler *pooler = calloc(1, sizeof *pooler + n * (sizeof(double) + sizeof(float)));
    if (!pooler)
        return error_no_memory(err);
    bool normalises =
        options->norm ? options->norm == ISOTILE_NORM_UNIT : !model->pooling.keeps_length;
    *pooler = (struct pooler){mode, normalises, n, .embedding = (float *)(pooler->sums + n)};
    *out = pooler;
    return ISOTILE_OK;
}

void pooler_add(struct pooler *pooler, const float *row) {
    for (size_t i = 0; i < pooler->n_dimensions; i++)
        pooler->sums[i] += row[i];
    pooler->n_rows++;
}

bool pooler_finish(struct pooler *pooler) {
    double squares = 0;
    for (size_t i = 0; i < pooler->n_dimensions; i++)
        squares += pooler->sums[i] * pooler->sums[i];
    double divisor = pooler->normalises && squares > 0 ? sqrt(squares) : (double)pooler->n_rows;
    for (size_t i = 0; i < pooler->n_dimensions; i++)
        pooler->embedding[i] = (float)(pooler->sums[i] / divisor);
    return isfinite(squares);
}
