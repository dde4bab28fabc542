#include "model/weight_rows.h"

#include "ops/convert.h"

enum {
    MOST_SURPLUS = 8 /* stored rows for each wanted one, up to which one read beats many */
};

/* Some outputs of one member, and the stored ones that they lie among. */
struct part {
    const struct weight *weight;
    const struct origin *origin;
    size_t base; /* the member's first row in the origin */
    size_t first, count;
    size_t lowest, n_covered;
};

void row_reader_free(struct row_reader *reader) {
    buf_free(&reader->raw);
    buf_free(&reader->stored);
    buf_free(&reader->picked);
    buf_free(&reader->floats);
    buf_free(&reader->converted);
    buf_free(&reader->merged);
}

static void *resize(struct buf *buf, size_t n_bytes) {
    buf_truncate(buf, 0);
    return buf_extend(buf, n_bytes);
}

static size_t stored_index(const struct weight *weight, size_t index) {
    const struct output_map *map = &weight->map;
    if (weight->picked_outputs)
        return (size_t)weight->picked_outputs[index];
    if (map->run == 0)
        return map->first + index;
    size_t i = index % map->run, half = map->run / 2;
    return map->first + index / map->run * map->stride +
           (map->is_paired ? i % half * 2 + i / half : i);
}

static struct part find_part(const struct weight *weight, size_t member, size_t first,
                             size_t count) {
    struct part part = {weight,
                        weight_origin(weight, member),
                        weight->n_origins > 1 ? 0 : member * weight->member_rows,
                        first,
                        count,
                        SIZE_MAX};
    size_t highest = 0;
    for (size_t i = first; i < first + count; i++) {
        part.lowest = min_size(part.lowest, stored_index(weight, i));
        highest = max_size(highest, stored_index(weight, i));
    }
    part.n_covered = highest + 1 - part.lowest;
    return part;
}

static isotile_status read_rows(struct row_reader *reader, const struct part *part, char *rows,
                                isotile_error *err) {
    const struct weight *weight = part->weight;
    const struct origin *origin = part->origin;
    size_t row_bytes = dtype_row_bytes(origin->type, origin->length);
    if (!weight->picked_outputs && weight->map.run == 0)
        return origin_read(origin, part->base + part->lowest, part->count, &reader->raw, rows, err);
    bool is_dense = part->n_covered <= MOST_SURPLUS * part->count;
    char *all = resize(&reader->stored, is_dense ? part->n_covered * row_bytes : 1);
    if (!all)
        return error_no_memory(err);
    if (is_dense)
        TRY(origin_read(origin, part->base + part->lowest, part->n_covered, &reader->raw, all,
                        err));
    for (size_t i = 0; i < part->count; i++, rows += row_bytes) {
        size_t index = stored_index(weight, part->first + i);
        if (is_dense)
            memcpy(rows, all + (index - part->lowest) * row_bytes, row_bytes);
        else
            TRY(origin_read(origin, part->base + index, 1, &reader->raw, rows, err));
    }
    return ISOTILE_OK;
}

/* `columns` has the covered outputs of each input. */
ALWAYS_INLINE void transpose(const struct part *part, const char *columns, size_t size,
                             char *rows) {
    enum {
        TILE = 16
    };
    size_t n_inputs = part->weight->tensor.shape[1];
    for (size_t first = 0; first < n_inputs; first += TILE) {
        for (size_t j = 0; j < part->count; j++) {
            size_t column = stored_index(part->weight, part->first + j) - part->lowest;
            for (size_t i = first; i < min_size(first + TILE, n_inputs); i++)
                memcpy(rows + (j * n_inputs + i) * size,
                       columns + (i * part->n_covered + column) * size, size);
        }
    }
}

/* A row of blocks has to be decoded whole, and comes as F32. */
static isotile_status read_input(struct row_reader *reader, const struct part *part, size_t input,
                                 char *columns, isotile_error *err) {
    const struct origin *origin = part->origin;
    const struct stored_tensor *stored = origin->values;
    size_t row = part->base + input, size = dtype_row_bytes(origin->type, 1);
    if (origin->coding == ORIGIN_PLAIN && !dtype_is_quantised(origin->type))
        return file_read_at(stored->file,
                            stored->offset + (row * origin->length + part->lowest) * size, columns,
                            part->n_covered * size, err);
    char *blocks = resize(&reader->converted, dtype_row_bytes(origin->type, origin->length));
    float *floats = resize(&reader->floats, origin->length * sizeof *floats);
    if (!blocks || !floats)
        return error_no_memory(err);
    TRY(origin_read(origin, row, 1, &reader->raw, blocks, err));
    convert_to_f32(origin->type, blocks, origin->length, floats);
    memcpy(columns, floats + part->lowest, part->n_covered * sizeof *floats);
    return ISOTILE_OK;
}

static isotile_status read_columns(struct row_reader *reader, const struct part *part,
                                   enum dtype type, char *rows, isotile_error *err) {
    size_t n_inputs = part->weight->tensor.shape[1];
    size_t n_bytes = dtype_row_bytes(type, part->n_covered);
    char *columns = resize(&reader->stored, n_inputs * n_bytes);
    if (!columns)
        return error_no_memory(err);
    for (size_t input = 0; input < n_inputs; input++)
        TRY(read_input(reader, part, input, columns + input * n_bytes, err));
    if (type == DTYPE_F32)
        transpose(part, columns, sizeof(float), rows);
    else
        transpose(part, columns, sizeof(uint16_t), rows);
    return ISOTILE_OK;
}

isotile_status read_matrix_rows(struct row_reader *reader, const struct weight *weight,
                                size_t member, size_t first_row, size_t n_rows, const void **rows,
                                isotile_error *err) {
    struct part part = find_part(weight, member, first_row, n_rows);
    enum dtype from = part.origin->type, to = weight->tensor.type;
    from = weight->is_transposed && dtype_is_quantised(from) ? DTYPE_F32 : from;
    size_t n = weight->tensor.shape[1], from_bytes = dtype_row_bytes(from, n);
    char *picked = resize(&reader->picked, n_rows * from_bytes);
    if (!(*rows = picked))
        return error_no_memory(err);
    TRY(weight->is_transposed ? read_columns(reader, &part, from, picked, err)
                              : read_rows(reader, &part, picked, err));
    if (from == to || (from == DTYPE_FP8 && to == DTYPE_FP8_SEPARATE))
        return ISOTILE_OK;
    float *floats = resize(&reader->floats, n * sizeof *floats);
    char *converted = resize(&reader->converted, n_rows * dtype_row_bytes(to, n));
    if (!floats || !(*rows = converted))
        return error_no_memory(err);
    for (size_t i = 0; i < n_rows; i++) {
        convert_to_f32(from, picked + i * from_bytes, n, floats);
        convert_from_f32(to, floats, n, converted + i * dtype_row_bytes(to, n));
    }
    return ISOTILE_OK;
}

static isotile_status check_indices(const struct weight *weight, const float *values, size_t n,
                                    isotile_error *err) {
    const struct stored_tensor *stored = weight->origins->values;
    for (size_t i = 0; weight->index_limit && i < n; i++)
        if (!(values[i] >= 0 && values[i] < (float)weight->index_limit))
            return error_set(err, ISOTILE_ERR_FORMAT,
                             "%s: the tensor %s names expert %.0f, but they end at %zu; the "
                             "weights and the configuration do not belong together",
                             stored->file->path, stored->name, values[i], weight->index_limit - 1);
    return ISOTILE_OK;
}

isotile_status read_vector(struct row_reader *reader, const struct weight *weight, size_t member,
                           const float **values, isotile_error *err) {
    struct part part = find_part(weight, member, 0, 1);
    const struct origin *origin = part.origin;
    size_t n_rows = weight->tensor.shape[0], n = weight->tensor.shape[1];
    size_t n_stored = weight->is_transposed ? n : n_rows;
    size_t row_bytes = dtype_row_bytes(origin->type, origin->length);
    char *stored = resize(&reader->stored, n_stored * row_bytes);
    float *floats = resize(&reader->floats, origin->length * sizeof *floats);
    float *own = resize(&reader->picked, n_rows * n * sizeof *own);
    if (!stored || !floats || !(*values = own))
        return error_no_memory(err);
    TRY(origin_read(origin, part.base, n_stored, &reader->raw, stored, err));
    for (size_t row = 0; row < n_stored; row++) {
        convert_to_f32(origin->type, stored + row * row_bytes, origin->length, floats);
        for (size_t i = 0; weight->is_transposed && i < n_rows; i++)
            own[i * n + row] = floats[i];
        for (size_t i = 0; !weight->is_transposed && i < n; i++) {
            float value = floats[stored_index(weight, i)];
            own[row * n + i] = weight->adds_one ? 1.0f + value : value;
        }
    }
    return check_indices(weight, own, n_rows * n, err);
}
