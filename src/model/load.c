/* Reads the weights onto the device. Threads take runs of rows through small buffers, so that the
 * process never holds more than the device's copy. */
#include "model/model.h"

#include "base/pool.h"
#include "ops/convert.h"

#include <pthread.h>
#include <stdlib.h>

/* A transposed run costs one read for each input, so it is wider. */
enum {
    RUN_ROWS = WEIGHT_ROW_GROUP,
    TRANSPOSED_RUN_ROWS = 4 * WEIGHT_ROW_GROUP
};

struct run {
    const struct weight *weight;
    size_t first_row, n_rows;
};

struct scratch {
    struct buf stored, turned, floats, converted;
};

struct loader {
    struct device *device;
    struct run *runs;
    size_t n_runs, runs_capacity;
    struct scratch *scratch; /* for each thread */
    pthread_mutex_t lock;
    _Atomic isotile_status status;
    isotile_error *err;
};

static size_t device_bytes(const struct tensor *tensor, bool is_matrix, struct device *device) {
    size_t n_bytes =
        is_matrix ? device->calls->weight_bytes(device, tensor) : tensor->shape[1] * sizeof(float);
    return round_up(n_bytes, CACHE_LINE);
}

size_t model_device_bytes(const struct model *model, struct device *device) {
    size_t total = device_bytes(&model->device_frequencies, false, device);
    for (size_t i = 0; i < model->n_weights; i++)
        total += device_bytes(&model->weights[i].tensor, model->weights[i].is_matrix, device);
    return total;
}

static void *resize(struct buf *buf, size_t n_bytes) {
    buf_truncate(buf, 0);
    return buf_extend(buf, n_bytes);
}

/* Where output `index` of a weight lies in its stored tensor. */
static size_t stored_index(const struct weight *weight, size_t index) {
    if (weight->picked_outputs)
        return (size_t)weight->picked_outputs[index];
    size_t head = weight->paired_head, i = head ? index % head : 0;
    return weight->first_output + (head ? index - i + i % (head / 2) * 2 + i / (head / 2) : index);
}

static isotile_status read_rows(const struct run *run, char *rows, isotile_error *err) {
    const struct weight *weight = run->weight;
    size_t row_bytes = dtype_row_bytes(weight->stored->type, weight->tensor.shape[1]);
    size_t step = weight->paired_head || weight->picked_outputs ? 1 : run->n_rows;
    for (size_t i = 0; i < run->n_rows; i += step)
        TRY(file_read_at(weight->stored->file,
                         weight->stored->offset +
                             stored_index(weight, run->first_row + i) * row_bytes,
                         rows + i * row_bytes, step * row_bytes, err));
    return ISOTILE_OK;
}

ALWAYS_INLINE void transpose(const char *from, size_t n_from_rows, size_t n_to_rows, size_t size,
                             char *to) {
    enum {
        TILE = 16
    };
    for (size_t first = 0; first < n_from_rows; first += TILE)
        for (size_t j = 0; j < n_to_rows; j++)
            for (size_t i = first; i < min_size(first + TILE, n_from_rows); i++)
                memcpy(to + (j * n_from_rows + i) * size, from + (i * n_to_rows + j) * size, size);
}

/* Only safetensors are stored like this, so an element is 2 or 4 bytes. */
static isotile_status read_columns(const struct run *run, struct buf *turned, char *rows,
                                   isotile_error *err) {
    const struct stored_tensor *stored = run->weight->stored;
    size_t size = dtype_table[stored->type].block_bytes, n_inputs = stored->shape[0];
    size_t first = stored_index(run->weight, run->first_row), n_bytes = run->n_rows * size;
    char *columns = resize(turned, n_inputs * n_bytes);
    if (!columns)
        return error_no_memory(err);
    for (size_t k = 0; k < n_inputs; k++)
        TRY(file_read_at(stored->file, stored->offset + (k * stored->shape[1] + first) * size,
                         columns + k * n_bytes, n_bytes, err));
    if (size == sizeof(float))
        transpose(columns, n_inputs, run->n_rows, sizeof(float), rows);
    else
        transpose(columns, n_inputs, run->n_rows, sizeof(uint16_t), rows);
    return ISOTILE_OK;
}

static isotile_status load_run(struct device *device, const struct run *run,
                               struct scratch *scratch, isotile_error *err) {
    const struct tensor *tensor = &run->weight->tensor;
    enum dtype from = run->weight->stored->type, to = tensor->type;
    size_t n = tensor->shape[1], from_bytes = dtype_row_bytes(from, n);
    char *rows = resize(&scratch->stored, run->n_rows * from_bytes);
    if (!rows)
        return error_no_memory(err);
    TRY(run->weight->is_transposed ? read_columns(run, &scratch->turned, rows, err)
                                   : read_rows(run, rows, err));
    if (from != to) {
        float *floats = resize(&scratch->floats, n * sizeof *floats);
        char *converted = resize(&scratch->converted, run->n_rows * dtype_row_bytes(to, n));
        if (!floats || !converted)
            return error_no_memory(err);
        for (size_t i = 0; i < run->n_rows; i++) {
            convert_to_f32(from, rows + i * from_bytes, n, floats);
            convert_from_f32(to, floats, n, converted + i * dtype_row_bytes(to, n));
        }
        rows = converted;
    }
    return device->calls->weight_write(device, tensor, run->first_row, run->n_rows, rows, err);
}

static void load_item(void *context, size_t item, size_t thread) {
    struct loader *loader = context;
    isotile_error err;
    if (loader->status != ISOTILE_OK ||
        load_run(loader->device, &loader->runs[item], &loader->scratch[thread], &err) == ISOTILE_OK)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->status = error_set(loader->err, err.status, "%s", err.message);
    pthread_mutex_unlock(&loader->lock);
}

static isotile_status list_runs(const struct model *model, struct loader *loader) {
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        size_t n_rows = w->is_matrix ? w->tensor.shape[0] : 0;
        size_t step = w->is_transposed ? TRANSPOSED_RUN_ROWS : RUN_ROWS;
        for (size_t row = 0; row < n_rows; row += step) {
            if (!ARRAY_RESERVE(loader->runs, loader->runs_capacity, loader->n_runs + 1))
                return error_no_memory(loader->err);
            loader->runs[loader->n_runs++] = (struct run){w, row, min_size(step, n_rows - row)};
        }
    }
    return ISOTILE_OK;
}

static isotile_status load_matrices(const struct model *model, struct device *device,
                                    isotile_error *err) {
    /* More threads would add buffers and little speed. */
    size_t n_threads = min_size(device->n_threads, 16);
    struct loader loader = {device, .scratch = calloc(n_threads, sizeof *loader.scratch),
                            .lock = PTHREAD_MUTEX_INITIALIZER, .err = err};
    if (!loader.scratch)
        return error_no_memory(err);
    struct pool *pool = NULL;
    loader.status = list_runs(model, &loader);
    if (loader.status == ISOTILE_OK)
        loader.status = pool_create(n_threads, &pool, err);
    if (pool)
        pool_run(pool, loader.n_runs, load_item, &loader);
    pool_destroy(pool);
    for (struct scratch *s = loader.scratch; s < loader.scratch + n_threads; s++) {
        buf_free(&s->stored);
        buf_free(&s->turned);
        buf_free(&s->floats);
        buf_free(&s->converted);
    }
    free(loader.scratch);
    free(loader.runs);
    return loader.status;
}

static isotile_status upload(struct stream *stream, const struct tensor *vector,
                             const float *values, isotile_error *err) {
    TRY(stream_copy(stream, vector->data, values, vector->shape[1] * sizeof *values, COPY_TO_DEVICE,
                    err));
    return stream_synchronize(stream, err);
}

static isotile_status load_vector(const struct weight *weight, struct stream *stream,
                                  isotile_error *err) {
    const struct stored_tensor *stored = weight->stored;
    size_t n_stored = stored->shape[0];
    /* The stored bytes, and then the values in our order, share the second half. */
    float *floats = malloc(2 * n_stored * sizeof *floats);
    if (!floats)
        return error_no_memory(err);
    float *values = floats + n_stored;
    isotile_status status =
        file_read_at(stored->file, stored->offset, values, stored->n_bytes, err);
    if (status == ISOTILE_OK) {
        convert_to_f32(stored->type, values, n_stored, floats);
        for (size_t i = 0; i < weight->tensor.shape[1]; i++)
            values[i] = floats[stored_index(weight, i)];
        status = upload(stream, &weight->tensor, values, err);
    }
    free(floats);
    return status;
}

isotile_status model_load(struct model *model, struct allocator *allocator, struct stream *stream,
                          isotile_error *err) {
    struct device *device = stream->device;
    TRY(allocator_acquire(allocator, stream, model_device_bytes(model, device), &model->memory,
                          err));
    TRY(stream_synchronize(stream, err)); /* the block's last user may still be at work */
    char *next = block_data(model->memory);
    for (struct weight *w = model->weights; w < model->weights + model->n_weights; w++) {
        w->tensor.data = next;
        next += device_bytes(&w->tensor, w->is_matrix, device);
    }
    TRY(load_matrices(model, device, err));
    for (struct weight *w = model->weights; w < model->weights + model->n_weights; w++)
        if (!w->is_matrix)
            TRY(load_vector(w, stream, err));
    model->device_frequencies.data = next;
    return upload(stream, &model->device_frequencies, model->frequencies, err);
}
