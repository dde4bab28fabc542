/* Attention for a few heads of one query. It first lists the keys that the query sees, and touches
 * no other. A score is a row sum in the order of fmath_fold; sums over keys are ascending. */
#include "backends/cpu/kernels/vec_math.h"
#include "opapi/kernels/names.h"
#include "opapi/kernels/widen.h"

#include <assert.h>

enum {
    DOT_KEYS = 4,      /* scored together */
    VALUE_VECTORS = 4, /* summed together */
    KEYS_AHEAD = 32    /* prefetched */
};

struct seen_key {
    size_t position;
    int64_t key_index, value_index;
};

/* Rows are padded with zeros to whole vectors. */
struct work {
    const struct attention *attention;
    const struct attention_tile *tile;
    size_t n_seen, key_width, value_width, score_width;
    float *queries;        /* [TILE_HEADS][key_width] */
    float *rows;           /* [TILE_KEYS][key_width or value_width] */
    float *partial, *sums; /* [TILE_HEADS][value_width] */
    float *scores;         /* [TILE_HEADS][score_width] */
    struct seen_key *seen;
};

/* Sets the widths, and the arrays if there is scratch. Returns the bytes that those take. */
static size_t lay_out(struct work *work, float *scratch) {
    const struct attention *attention = work->attention;
    work->key_width = round_up(attention->key_size, VEC_LANES);
    work->value_width = round_up(attention->value_size, VALUE_VECTORS * VEC_LANES);
    work->score_width = round_up(attention->n_keys, VEC_LANES);
    size_t rows = TILE_HEADS * work->key_width;
    size_t partial = rows + TILE_KEYS * max_size(work->key_width, work->value_width);
    size_t sums = partial + TILE_HEADS * work->value_width;
    size_t scores = sums + TILE_HEADS * work->value_width;
    size_t seen = scores + TILE_HEADS * work->score_width;
    if (scratch) {
        work->queries = scratch;
        work->rows = scratch + rows;
        work->partial = scratch + partial;
        work->sums = scratch + sums;
        work->scores = scratch + scores;
        work->seen = (struct seen_key *)(scratch + seen);
    }
    return seen * sizeof(float) + attention->n_keys * sizeof(struct seen_key);
}

size_t heavy_attend_scratch_bytes(const struct attention *attention) {
    return lay_out(&(struct work){attention}, NULL);
}

/* ---- The keys that the query sees ---- */

/* The first key from `position` that the mask shows, or the end. */
static size_t skip_masked(const char *mask, size_t stride, size_t position, size_t end) {
    if (!mask || position >= end || !mask[position * stride])
        return position;
    if (stride == 1) {
        const char *shown = memchr(mask + position, 0, end - position);
        return shown ? (size_t)(shown - mask) : end;
    }
    while (position < end && mask[position * stride])
        position++;
    return position;
}

/* Moves a key's shifts to the column where its scores will be, unless they all hide it. */
static bool keep_shifts(const struct work *work, size_t position) {
    size_t from = position - work->tile->first_key;
    bool is_seen = false;
    for (size_t h = 0; h < work->tile->n_heads; h++) {
        float *shifts = work->scores + h * work->score_width;
        is_seen |= shifts[from] != -INFINITY;
        shifts[work->n_seen] = shifts[from];
    }
    return is_seen;
}

static bool list_keys(struct work *work, int32_t *bad_block) {
    const struct attention *a = work->attention;
    const struct attention_tile *tile = work->tile;
    size_t end = tile->end_key, kv_head = tile->first_head / (a->n_heads / a->n_kv_heads);
    for (size_t h = 0; h < tile->n_heads && a->pse.data && tile->first_key < end; h++)
        heavy_read(
            &a->pse,
            grid_index(&a->pse, tile->batch, tile->first_head + h, tile->query, tile->first_key),
            a->pse.strides[3], end - tile->first_key, work->scores + h * work->score_width);

    const char *mask =
        a->mask.data ? a->mask.data + grid_index(&a->mask, tile->batch, 0, tile->query, 0) : NULL;
    size_t block = tile->batch, block_start = 0, block_end = a->table.data ? 0 : end;
    for (size_t position = tile->first_key;
         (position = skip_masked(mask, (size_t)a->mask.strides[3], position, end)) < end;
         position++) {
        if (a->pse.data && !keep_shifts(work, position))
            continue;
        if (position >= block_end) {
            size_t column = position / a->block_size;
            int32_t entry;
            memcpy(&entry, a->table.data + 4 * grid_index(&a->table, tile->batch, column, 0, 0), 4);
            if (entry < 0 || (size_t)entry >= a->n_blocks) {
                *bad_block = entry;
                return false;
            }
            block = (size_t)entry;
            block_start = column * a->block_size;
            block_end = block_start + a->block_size;
        }
        work->seen[work->n_seen++] = (struct seen_key){
            position, grid_index(&a->key, block, position - block_start, kv_head, 0),
            grid_index(&a->value, block, position - block_start, kv_head, 0)};
    }
    return true;
}

/* Counts the keys and then the values. It takes rows for contiguous, and is harmless if not. */
ALWAYS_INLINE void prefetch_row(const struct work *work, size_t i) {
    const struct attention *a = work->attention;
    if (i >= 2 * work->n_seen)
        return;
    bool of_values = i >= work->n_seen;
    i -= of_values ? work->n_seen : 0;
    const char *row = of_values ? a->value.data + 2 * work->seen[i].value_index
                                : a->key.data + 2 * work->seen[i].key_index;
    for (size_t at = 0; at < 2 * (of_values ? a->value_size : a->key_size); at += CACHE_LINE)
        __builtin_prefetch(row + at, 0, 2);
}

/* Widens `n` keys or values from the list into `rows`. */
ALWAYS_INLINE void read_rows(const struct work *work, bool of_values, size_t first, size_t n) {
    const struct attention *a = work->attention;
    const struct grid *from = of_values ? &a->value : &a->key;
    size_t size = of_values ? a->value_size : a->key_size;
    size_t width = of_values ? work->value_width : work->key_width;
    bool is_usual = from->type == ACL_FLOAT16 && from->strides[3] == 1 && size >= VEC_LANES;
    for (size_t i = 0; i < n; i++) {
        const struct seen_key *key = &work->seen[first + i];
        int64_t index = of_values ? key->value_index : key->key_index;
        if (!is_usual) {
            heavy_read(from, index, from->strides[3], size, work->rows + i * width);
            continue;
        }
        prefetch_row(work, (of_values ? work->n_seen : 0) + first + i + KEYS_AHEAD);
        widen_run(ACL_FLOAT16, from->data + 2 * index, size, work->rows + i * width);
    }
}

/* ---- Scores ---- */

ALWAYS_INLINE void dot_keys(const float *query, const float *keys, size_t width, float *dots) {
    vec_f32 sums[DOT_KEYS];
    UNROLL
    for (size_t i = 0; i < DOT_KEYS; i++)
        sums[i] = vec_zero();
    for (size_t d = 0; d < width; d += VEC_LANES) {
        vec_f32 part = vec_load(query + d);
        UNROLL
        for (size_t i = 0; i < DOT_KEYS; i++)
            sums[i] = vec_fma(part, vec_load(keys + i * width + d), sums[i]);
    }
    UNROLL
    for (size_t i = 0; i < DOT_KEYS; i++)
        dots[i] = vec_fold(sums[i]);
}

static void score_keys(const struct work *work) {
    const struct attention *a = work->attention;
    const struct attention_tile *tile = work->tile;
    size_t width = work->key_width;
    for (size_t i = 0; i < KEYS_AHEAD; i++)
        prefetch_row(work, i);
    memset(work->queries, 0, tile->n_heads * width * sizeof(float));
    memset(work->rows, 0, TILE_KEYS * width * sizeof(float));
    for (size_t h = 0; h < tile->n_heads; h++)
        heavy_read(&a->query,
                   grid_index(&a->query, tile->batch, tile->query, tile->first_head + h, 0),
                   a->query.strides[3], a->key_size, work->queries + h * width);

    for (size_t first = 0; first < work->n_seen; first += TILE_KEYS) {
        size_t n = min_size(TILE_KEYS, work->n_seen - first);
        read_rows(work, false, first, n);
        for (size_t h = 0; h < tile->n_heads; h++) {
            float dots[TILE_KEYS], *scores = work->scores + h * work->score_width + first;
            for (size_t i = 0; i < n; i += DOT_KEYS)
                dot_keys(work->queries + h * width, work->rows + i * width, width, dots + i);
            for (size_t i = 0; i < n; i += VEC_LANES) {
                vec_f32 score = vec_mul(vec_load_up_to(dots + i, n - i), vec_splat(a->scale));
                if (a->pse.data)
                    score = vec_add(score, vec_load_up_to(scores + i, n - i));
                vec_store(scores + i,
                          vec_select(vec_lanes_below(n - i), score, vec_splat(-INFINITY)));
            }
        }
    }
}

/* Replaces scores by exp(score - peak), and returns the peak. */
static float exponentiate(float *scores, size_t n) {
    vec_f32 peaks = vec_splat(-INFINITY);
    for (size_t i = 0; i < n; i += VEC_LANES)
        peaks = vec_max(vec_load(scores + i), peaks);
    float peak = vec_fold_max(peaks);
    peak = peak == -INFINITY ? 0.0f : peak;
    for (size_t i = 0; i < n; i += VEC_LANES)
        vec_store(scores + i, vec_exp(vec_sub(vec_load(scores + i), vec_splat(peak))));
    return peak;
}

/* ---- Values ---- */

/* Adds `n` weighted rows to `partial`, and returns `mass` with their weights added. */
static float add_values(const struct work *work, const float *weights, size_t n, float *partial,
                        float mass) {
    size_t width = work->value_width;
    float new_mass = mass;
    for (size_t d = 0; d < width; d += VALUE_VECTORS * VEC_LANES) {
        const float *row = work->rows + d;
        vec_f32 sums[VALUE_VECTORS];
        UNROLL
        for (size_t v = 0; v < VALUE_VECTORS; v++)
            sums[v] = vec_load(partial + d + v * VEC_LANES);
        new_mass = mass;
        for (size_t i = 0; i < n; i++, row += width) {
            new_mass += weights[i];
            UNROLL
            for (size_t v = 0; v < VALUE_VECTORS; v++)
                sums[v] = vec_fma(vec_splat(weights[i]), vec_load(row + v * VEC_LANES), sums[v]);
        }
        UNROLL
        for (size_t v = 0; v < VALUE_VECTORS; v++)
            vec_store(partial + d + v * VEC_LANES, sums[v]);
    }
    return new_mass;
}

static void sum_values(const struct work *work, float masses[TILE_HEADS]) {
    size_t n_heads = work->tile->n_heads, width = work->value_width, span = work->tile->span;
    memset(work->rows, 0, TILE_KEYS * width * sizeof(float));
    for (size_t first = 0, end; first < work->n_seen; first = end) {
        size_t part_start = work->seen[first].position / span * span;
        for (end = first; end < work->n_seen && work->seen[end].position - part_start < span;)
            end++;
        float part_masses[TILE_HEADS] = {0};
        memset(work->partial, 0, n_heads * width * sizeof(float));
        for (size_t i = first; i < end; i += TILE_KEYS) {
            size_t n = min_size(TILE_KEYS, end - i);
            read_rows(work, true, i, n);
            for (size_t h = 0; h < n_heads; h++)
                part_masses[h] = add_values(work, work->scores + h * work->score_width + i, n,
                                            work->partial + h * width, part_masses[h]);
        }
        for (size_t h = 0; h < n_heads; h++)
            masses[h] += part_masses[h];
        for (size_t i = 0; i < n_heads * width; i += VEC_LANES)
            vec_store(work->sums + i,
                      vec_add(vec_load(work->sums + i), vec_load(work->partial + i)));
    }
}

static void write_head(const struct work *work, size_t h, float peak, float mass) {
    const struct attention *a = work->attention;
    const struct attention_tile *tile = work->tile;
    float *sums = work->sums + h * work->value_width;
    for (size_t d = 0; d < a->value_size; d += VEC_LANES)
        vec_store(sums + d, mass == 0 ? vec_zero() : vec_div(vec_load(sums + d), vec_splat(mass)));
    size_t head = tile->first_head + h;
    heavy_write(&a->out, grid_index(&a->out, tile->batch, tile->query, head, 0), a->out.strides[3],
                a->value_size, sums);
    if (a->lse.data) {
        float lse = mass > 0 ? (float)(peak + fmath_log(mass)) : mass == 0 ? -INFINITY : NAN;
        heavy_write(&a->lse, grid_index(&a->lse, tile->batch, head, tile->query, 0), 1, 1, &lse);
    }
}

bool heavy_attend(const struct attention *attention, const struct attention_tile *tile,
                  void *scratch, int32_t *bad_block) {
    assert(scratch);
    struct work work = {attention, tile};
    lay_out(&work, scratch);
    if (!list_keys(&work, bad_block))
        return false;
    float peaks[TILE_HEADS] = {0}, masses[TILE_HEADS] = {0};
    if (work.n_seen > 0) {
        score_keys(&work);
        for (size_t h = 0; h < tile->n_heads; h++)
            peaks[h] = exponentiate(work.scores + h * work.score_width, work.n_seen);
        memset(work.sums, 0, tile->n_heads * work.value_width * sizeof(float));
        sum_values(&work, masses);
    }
    for (size_t h = 0; h < tile->n_heads; h++)
        write_head(&work, h, peaks[h], masses[h]);
    return true;
}
