/* Reads the weights onto the device. Threads take runs of rows through small buffers, so that the
 * process never holds more than the device's copy. */
#include "model/model.h"

#include "base/pool.h"
#include "model/merge.h"

#include <pthread.h>
#include <stdlib.h>

/* A transposed run costs one read for each input, so it is wider. */
enum {
    RUN_ROWS = WEIGHT_ROW_GROUP,
    TRANSPOSED_RUN_ROWS = 4 * WEIGHT_ROW_GROUP
};

struct loader {
    const struct model *model;
    struct weight_list list;
    struct device *device;
    size_t *run_ends;           /* for each weight: the runs are numbered in one series */
    struct row_reader *readers; /* for each thread */
    pthread_mutex_t lock;
    _Atomic isotile_status status;
    isotile_error *err;
};

static size_t n_slots(const struct weight *weight) {
    return max_size(1, weight->tensor.shape[2]);
}

static size_t member_in(const struct model *model, const struct weight *weight, size_t slot) {
    return weight->is_expert ? (model->first_slot + slot) % weight->n_members : slot;
}

/* Of one member. A device may see a table's rows in whole tiles. */
static size_t device_bytes(const struct tensor *tensor, bool is_matrix, struct device *device) {
    size_t n_rows = tensor->shape[0] > 1 ? device_padded_rows(device, tensor->shape[0]) : 1;
    size_t n_bytes = is_matrix ? device->calls->weight_bytes(device, tensor)
                               : n_rows * tensor->shape[1] * sizeof(float);
    return round_up(n_bytes, CACHE_LINE);
}

static size_t sum_bytes(const struct model *model, struct device *device, bool of_experts) {
    size_t total = 0;
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++)
        if (w->is_expert == of_experts)
            total += n_slots(w) * device_bytes(&w->tensor, w->is_matrix, device);
    return total;
}

size_t model_expert_bytes(const struct model *model, struct device *device) {
    return sum_bytes(model, device, true);
}

size_t model_device_bytes(const struct model *model, struct device *device) {
    size_t total = sum_bytes(model, device, false) + sum_bytes(model, device, true);
    for (size_t rope = 0; rope < N_ROPES; rope++)
        total += device_bytes(&model->device_frequencies[rope], false, device);
    return total;
}

bool model_is_portable(const struct model *model, const struct device *device) {
    for (const struct weight *w = model->weights; w < model->weights + model->n_weights; w++)
        if (device->kind && w->is_matrix && !(device->portable_types >> w->tensor.type & 1))
            return false;
    return true;
}

static size_t run_rows(const struct weight *weight) {
    return weight->is_transposed ? TRANSPOSED_RUN_ROWS : RUN_ROWS;
}

static size_t runs_per_slot(const struct weight *weight) {
    return weight->is_matrix ? div_up(weight->tensor.shape[0], run_rows(weight)) : 0;
}

static isotile_status load_run(const struct loader *loader, size_t run, struct row_reader *reader,
                               isotile_error *err) {
    size_t low = 0;
    for (size_t high = loader->list.n_weights - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (run < loader->run_ends[middle])
            high = middle;
        else
            low = middle + 1;
    }
    const struct weight *weight = &loader->list.weights[low];
    run -= low ? loader->run_ends[low - 1] : 0;
    size_t n_runs = div_up(weight->tensor.shape[0], run_rows(weight));
    size_t slot = run / n_runs, first = run % n_runs * run_rows(weight);
    size_t n_rows = min_size(run_rows(weight), weight->tensor.shape[0] - first);
    size_t member = member_in(loader->model, weight, slot);
    const void *rows;
    if (!weight_has_member(weight, member))
        return ISOTILE_OK;
    TRY(merge_matrix_rows(reader, weight, member, first, n_rows, &rows, err));
    struct tensor matrix = tensor_of_stack(&weight->tensor, slot);
    return loader->device->calls->weight_write(loader->device, &matrix, first, n_rows, rows, err);
}

static void load_item(void *context, size_t item, size_t thread) {
    struct loader *loader = context;
    isotile_error err;
    if (loader->status != ISOTILE_OK ||
        load_run(loader, item, &loader->readers[thread], &err) == ISOTILE_OK)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->status = error_set(loader->err, err.status, "%s", err.message);
    pthread_mutex_unlock(&loader->lock);
}

static isotile_status load_matrices(const struct model *model, struct weight_list list,
                                    struct device *device, isotile_error *err) {
    /* More threads would add buffers and little speed. */
    size_t n_threads = min_size(device->n_threads, 16), n_runs = 0;
    struct loader loader = {model,
                            list,
                            device,
                            calloc(list.n_weights + 1, sizeof *loader.run_ends),
                            calloc(n_threads, sizeof *loader.readers),
                            PTHREAD_MUTEX_INITIALIZER,
                            .err = err};
    struct pool *pool = NULL;
    loader.status = loader.run_ends && loader.readers ? pool_create(n_threads, &pool, err)
                                                      : error_no_memory(err);
    for (size_t i = 0; pool && i < list.n_weights; i++)
        loader.run_ends[i] = n_runs += n_slots(&list.weights[i]) * runs_per_slot(&list.weights[i]);
    if (pool)
        pool_run(pool, n_runs, load_item, &loader);
    pool_destroy(pool);
    for (size_t i = 0; loader.readers && i < n_threads; i++)
        row_reader_free(&loader.readers[i]);
    free(loader.readers);
    free(loader.run_ends);
    return loader.status;
}

static isotile_status upload(struct stream *stream, struct tensor rows, const float *values,
                             isotile_error *err) {
    TRY(stream_copy(stream, rows.data, values, rows.shape[0] * rows.shape[1] * sizeof *values,
                    COPY_TO_DEVICE, err));
    return stream_synchronize(stream, err);
}

static isotile_status load_vectors(const struct model *model, struct weight_list list,
                                   struct row_reader *reader, struct stream *stream,
                                   isotile_error *err) {
    for (const struct weight *w = list.weights; w < list.weights + list.n_weights; w++) {
        for (size_t slot = 0; !w->is_matrix && slot < n_slots(w); slot++) {
            const float *values;
            if (!weight_has_member(w, member_in(model, w, slot)))
                continue;
            TRY(merge_vector(reader, w, member_in(model, w, slot), &values, err));
            TRY(upload(stream, tensor_of_stack(&w->tensor, slot), values, err));
        }
    }
    return ISOTILE_OK;
}

isotile_status model_write(const struct model *model, struct weight_list list,
                           struct stream *stream, isotile_error *err) {
    TRY(load_matrices(model, list, stream->device, err));
    struct row_reader reader = {0};
    isotile_status status = load_vectors(model, list, &reader, stream, err);
    row_reader_free(&reader);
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
        w->tensor.stride[2] = device_bytes(&w->tensor, w->is_matrix, device);
        next += n_slots(w) * w->tensor.stride[2];
    }
    for (size_t rope = 0; rope < N_ROPES; rope++) {
        struct tensor *frequencies = &model->device_frequencies[rope];
        frequencies->data = next;
        next += device_bytes(frequencies, false, device);
        if (tensor_exists(frequencies))
            TRY(upload(stream, *frequencies, model->frequencies[rope], err));
    }
    return model_write(model, (struct weight_list){model->weights, model->n_weights}, stream, err);
}
