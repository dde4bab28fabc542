#include "opapi/heavy/attention.h"

#include <stdatomic.h>

struct run {
    const struct attention_job *job;
    const struct heavy_kernels *kernels;
    struct attention attention;
    size_t heads_per_group, tiles_per_group;
    /* The least batch << 32 | block of the bad table entries, so that any run reports the same. */
    _Atomic uint64_t *fault;
};

static int64_t length_of(struct int_array lengths, size_t batch, size_t whole) {
    return lengths.n == 0 ? (int64_t)whole : lengths.values[lengths.n == 1 ? 0 : batch];
}

static size_t clamp(int64_t position, int64_t end) {
    return (size_t)(position < 0 ? 0 : position > end ? end : position);
}

static struct attention_tile tile_of(const struct run *run, size_t item) {
    const struct attention_job *job = run->job;
    const struct attention *a = &run->attention;
    size_t first_head = item % run->tiles_per_group * TILE_HEADS, row = item / run->tiles_per_group;
    size_t group = row / a->n_queries;
    struct attention_tile tile = {
        .batch = group / a->n_kv_heads,
        .query = row % a->n_queries,
        .first_head = group % a->n_kv_heads * run->heads_per_group + first_head,
        .n_heads = min_size(TILE_HEADS, run->heads_per_group - first_head),
    };
    int64_t n_queries = length_of(job->query_lengths, tile.batch, a->n_queries);
    int64_t n_keys = length_of(job->key_lengths, tile.batch, a->n_keys);
    if ((int64_t)tile.query < n_queries) {
        int64_t own = (int64_t)tile.query + (job->aligns_ends ? n_keys - n_queries : 0);
        tile.first_key = clamp(own - job->n_before, n_keys);
        tile.end_key = clamp(own + job->n_after + 1, n_keys);
    }
    const size_t shape[] = {a->n_batches, a->n_queries, a->n_heads, a->n_keys};
    tile.span = heavy_span((size_t)n_keys, shape, COUNT_OF(shape));
    return tile;
}

static void attend_tiles(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    for (int64_t item = first; item < end; item++) {
        struct attention_tile tile = tile_of(run, (size_t)item);
        int32_t block;
        if (run->kernels->attend(&run->attention, &tile, scratch, &block))
            continue;
        uint64_t fault = (uint64_t)tile.batch << 32 | (uint32_t)block, least = *run->fault;
        while (fault < least && !atomic_compare_exchange_weak(run->fault, &least, fault))
            continue;
    }
}

void attention_run(const void *context, struct task *task) {
    const struct attention_job *job = context;
    const struct view *query = &job->inputs[ATTENTION_QUERY], *key = &job->inputs[ATTENTION_KEY];
    struct view out = heavy_stage(task, &job->out, job->inputs, ATTENTION_INPUTS);
    struct view lse = job->lse;
    if (lse.is_given) /* it is small, and might meet anything */
        lse = view_dense(heavy_floats(task, &lse), ACL_FLOAT, lse.rank, lse.shape);

    _Atomic uint64_t fault = UINT64_MAX;
    struct run run = {.job = job, .kernels = heavy_kernels(), .fault = &fault};
    run.attention = (struct attention){
        .n_batches = (size_t)query->shape[0],
        .n_queries = (size_t)query->shape[1],
        .n_keys = (size_t)job->n_keys,
        .n_heads = (size_t)query->shape[2],
        .n_kv_heads = (size_t)key->shape[2],
        .key_size = (size_t)query->shape[3],
        .value_size = (size_t)out.shape[3],
        .block_size = (size_t)key->shape[1],
        .n_blocks = (size_t)key->shape[0],
        .scale = job->scale,
        .query = heavy_grid(query, 0),
        .out = heavy_grid(&out, 0),
        .key = heavy_grid(key, 0),
        .value = heavy_grid(&job->inputs[ATTENTION_VALUE], 0),
        .pse = heavy_grid(&job->inputs[ATTENTION_PSE], 0),
        .mask = heavy_grid(&job->inputs[ATTENTION_MASK], 0),
        .lse = heavy_grid(&lse, 0),
        .table = heavy_grid(&job->inputs[ATTENTION_TABLE], 0),
    };
    const struct attention *a = &run.attention;
    run.heads_per_group = a->n_heads / a->n_kv_heads;
    run.tiles_per_group = div_up(run.heads_per_group, TILE_HEADS);
    size_t n_tiles = a->n_batches * a->n_kv_heads * a->n_queries * run.tiles_per_group;
    size_t cost = (min_size(a->n_keys, INT16_MAX) + 1) * (a->key_size + a->value_size);
    task_spread(task, (int64_t)n_tiles, (int64_t)cost, run.kernels->attend_scratch_bytes(a),
                attend_tiles, &run);

    uint64_t found = fault;
    if (found != UINT64_MAX)
        task->status = npu_error(ACL_ERROR_RT_AICORE_EXCEPTION, "index-range", task->call,
                                 "row %" PRIu64 " of blockTable names block %" PRId32
                                 ", but key has %zu blocks",
                                 found >> 32, (int32_t)found, a->n_blocks);
    heavy_commit(task, &out, &job->out);
    heavy_store(task, &job->lse, lse.data);
}
