#include "opapi/map.h"

#include <string.h>

enum {
    BLOCK_BYTES = 4096,
    SHORT_RUN = 8,
    MAX_OPERANDS = MAP_MAX_INPUTS + 1
};

struct axis {
    int64_t length, strides[MAX_OPERANDS];
};

/* A map as runs along axes[0], cut into blocks. Operand 0 is the output. */
struct walk {
    const struct map *map;
    int n_operands, n_axes;
    const struct view *views[MAX_OPERANDS];
    aclDataType types[MAX_OPERANDS]; /* of the arrays that the loop sees */
    char *direct[MAX_OPERANDS];      /* the first element, if runs are such arrays already */
    struct axis axes[NPU_MAX_RANK];  /* innermost first */
    int64_t block, blocks_per_run;
};

typedef union {
    _Alignas(CACHE_LINE) float reals[BLOCK_BYTES / sizeof(float)];
    char bytes[BLOCK_BYTES];
} block_buffer;

aclDataType map_domain(aclDataType type) {
    if (type_is(type, TYPES_REAL))
        return type == ACL_DOUBLE ? ACL_DOUBLE : ACL_FLOAT;
    return type_is(type, TYPE(INT64) | TYPE(UINT64) | TYPE(UINT32)) ? ACL_INT64 : ACL_INT32;
}

/* ---- Choosing the order ---- */

static void swap_axes(struct axis *a, struct axis *b) {
    struct axis held = *a;
    *a = *b;
    *b = held;
}

static void collect_axes(struct walk *walk) {
    const struct view *out = walk->views[0];
    for (int i = out->rank - 1; i >= 0; i--) {
        if (out->shape[i] == 1)
            continue;
        struct axis *axis = &walk->axes[walk->n_axes++];
        axis->length = out->shape[i];
        for (int k = 0; k < walk->n_operands; k++)
            axis->strides[k] = walk->views[k]->strides[i];
        for (;
             !walk->map->keeps_pairs && axis > walk->axes && axis->strides[0] < axis[-1].strides[0];
             axis--)
            swap_axes(axis, axis - 1);
    }
    if (!walk->n_axes)
        walk->axes[walk->n_axes++] = (struct axis){1};
}

static void merge_axes(struct walk *walk) {
    int last = 0;
    for (int i = 1; i < walk->n_axes; i++) {
        struct axis *inner = &walk->axes[last];
        bool continues = true;
        for (int k = 0; k < walk->n_operands; k++)
            continues &= walk->axes[i].strides[k] == inner->strides[k] * inner->length;
        if (continues)
            inner->length *= walk->axes[i].length;
        else
            walk->axes[++last] = walk->axes[i];
    }
    walk->n_axes = last + 1;
}

/* A long strided run costs less than many short ones. */
static void avoid_short_runs(struct walk *walk) {
    for (int i = 1; i < walk->n_axes && walk->axes[0].length < SHORT_RUN; i++)
        if (walk->axes[i].length > walk->axes[0].length)
            swap_axes(&walk->axes[0], &walk->axes[i]);
}

/* ---- One block ---- */

static void *element(const struct walk *walk, int k, int64_t at) {
    return walk->direct[k] + at * (int64_t)type_bytes(walk->types[k]);
}

static void copy_block(const struct walk *walk, const int64_t *at, size_t n, block_buffer *buffer) {
    const int64_t *strides = walk->axes[0].strides;
    aclDataType type = walk->types[0];
    if (walk->direct[0]) {
        view_load(walk->views[1], at[1], strides[1], n, type, element(walk, 0, at[0]));
        return;
    }
    if (!walk->direct[1])
        view_load(walk->views[1], at[1], strides[1], n, type, buffer);
    view_store(walk->views[0], at[0], strides[0], n, type,
               walk->direct[1] ? element(walk, 1, at[1]) : buffer);
}

static void store_results(const struct walk *walk, int64_t at, size_t n, block_buffer *results) {
    aclDataType type = walk->types[0], result_type = walk->map->result_type;
    block_buffer rounded;
    if (result_type != walk->views[0]->type && result_type != map_domain(result_type)) {
        struct view view = {.data = &rounded, .type = result_type};
        view_store(&view, 0, 1, n, type, results);
        type = map_domain(result_type);
        view_load(&view, 0, 1, n, type, results);
    }
    view_store(walk->views[0], at, walk->axes[0].strides[0], n, type, results);
}

/* `held` has the position of the repeated value that fills each buffer, or -1. */
static void map_block(const struct walk *walk, const int64_t *at, size_t n, block_buffer *buffers,
                      int64_t *held) {
    const void *in[MAP_MAX_INPUTS] = {0};
    for (int k = 1; k < walk->n_operands; k++) {
        int64_t stride = walk->axes[0].strides[k];
        in[k - 1] = walk->direct[k] ? element(walk, k, at[k]) : &buffers[k];
        if (walk->direct[k] || held[k] == at[k])
            continue;
        view_load(walk->views[k], at[k], stride, stride ? n : (size_t)walk->block, walk->types[k],
                  &buffers[k]);
        held[k] = stride ? -1 : at[k];
    }
    for (int k = walk->n_operands; k < MAX_OPERANDS; k++)
        in[k - 1] = in[0];
    walk->map->loop(walk->direct[0] ? element(walk, 0, at[0]) : &buffers[0], in, n);
    if (!walk->direct[0])
        store_results(walk, at[0], n, &buffers[0]);
}

/* ---- The walk ---- */

static void advance(const struct walk *walk, int64_t *at, int axis, int64_t n_steps) {
    for (int k = 0; k < MAX_OPERANDS; k++)
        at[k] += n_steps * walk->axes[axis].strides[k];
}

static void walk_blocks(const void *context, int64_t first, int64_t end, UNUSED void *scratch) {
    const struct walk *walk = context;
    block_buffer buffers[MAX_OPERANDS];
    int64_t index[NPU_MAX_RANK] = {0}, at[MAX_OPERANDS] = {0}, held[MAX_OPERANDS];
    memset(held, -1, sizeof held);
    for (int64_t i = 0, rest = first; rest; i++) {
        int64_t count = i ? walk->axes[i].length : walk->blocks_per_run;
        index[i] = rest % count * (i ? 1 : walk->block);
        advance(walk, at, (int)i, index[i]);
        rest /= count;
    }
    for (int64_t item = first; item < end; item++) {
        size_t n = min_size((size_t)walk->block, (size_t)(walk->axes[0].length - index[0]));
        if (walk->map->loop)
            map_block(walk, at, n, buffers, held);
        else
            copy_block(walk, at, n, buffers);
        for (int i = 0; i < walk->n_axes; i++) {
            int64_t step = i ? 1 : walk->block;
            if (index[i] + step >= walk->axes[i].length)
                step = -index[i];
            if (step)
                advance(walk, at, i, step);
            index[i] += step;
            if (index[i])
                break;
        }
    }
}

static void run_walk(struct walk *walk, struct task *task) {
    collect_axes(walk);
    merge_axes(walk);
    if (!walk->map->keeps_pairs)
        avoid_short_runs(walk);

    size_t widest = sizeof(float);
    for (int k = 0; k < walk->n_operands; k++) {
        widest = max_size(widest, type_bytes(walk->types[k]));
        if (walk->views[k]->type == walk->types[k] && walk->axes[0].strides[k] == 1)
            walk->direct[k] = view_address(walk->views[k], 0);
    }
    if (walk->map->loop && walk->map->result_type != walk->types[0])
        walk->direct[0] = NULL;
    size_t run = (size_t)walk->axes[0].length;
    walk->block = (int64_t)min_size(run, BLOCK_BYTES / widest);
    walk->blocks_per_run = (int64_t)div_up(run, (size_t)walk->block);

    int64_t n_blocks = walk->blocks_per_run;
    for (int i = 1; i < walk->n_axes; i++)
        n_blocks *= walk->axes[i].length;
    task_spread(task, n_blocks, view_may_repeat(walk->views[0]) ? 0 : walk->block, 0, walk_blocks,
                walk);
}

static struct view view_of_constant(const struct scalar *constant) {
    if (type_is(constant->type, TYPES_REAL))
        return (struct view){.data = (void *)&constant->real, .type = ACL_DOUBLE};
    return (struct view){.data = (void *)&constant->whole, .type = ACL_INT64};
}

void map_run(const void *job, struct task *task) {
    const struct map *map = job;
    if (task->status || !view_count(&map->out))
        return;
    struct walk walk = {map, map->n_inputs + 1, .views = {&map->out}};
    struct view inputs[MAP_MAX_INPUTS];
    walk.types[0] = map->loop ? map->loop_type : map->in[0].type;
    for (int i = 0; i < map->n_inputs; i++) {
        inputs[i] =
            map->in[i].view.is_given ? map->in[i].view : view_of_constant(&map->in[i].constant);
        if (inputs[i].is_given)
            map_detach_unless_same(task, &inputs[i], &map->out);
        walk.views[i + 1] = &inputs[i];
        walk.types[i + 1] = map->in[i].type;
    }
    if (!task->status)
        run_walk(&walk, task);
}

/* ---- Copies ---- */

void map_copy(struct task *task, const struct view *to, const struct view *from) {
    if (to->type == from->type && view_coincides(to, from))
        return;
    struct map map = {.n_inputs = 1, .out = *to, .in = {{*from, .type = from->type}}};
    if (from->type == ACL_UINT64 && type_is(to->type, TYPES_REAL))
        map.in[0].type = ACL_DOUBLE;
    else if (from->type != to->type) /* FLOAT takes any type in one step */
        map.in[0].type = to->type == ACL_FLOAT ? ACL_FLOAT : map_domain(from->type);
    map_run(&map, task);
}

void map_fill(struct task *task, const struct view *to, struct scalar value) {
    int64_t stored;
    struct view constant = view_of_constant(&value), from = view_dense(&stored, to->type, 0, NULL);
    view_store(&from, 0, 1, 1, constant.type, constant.data);
    view_broadcast(&from, to->rank, to->shape);
    map_copy(task, to, &from);
}

struct view map_temporary(struct task *task, aclDataType type, const struct view *like) {
    return view_dense(task_array(task, (size_t)view_count(like), type_bytes(type)), type,
                      like->rank, like->shape);
}

void map_detach(struct task *task, struct view *in, const struct view *out) {
    if (!in->is_given || !out->is_given || !view_meets(in, out))
        return;
    struct view distinct = *in;
    for (int i = 0; i < in->rank; i++)
        if (!in->strides[i])
            distinct.shape[i] = 1;
    struct view copy = map_temporary(task, in->type, &distinct);
    map_copy(task, &copy, &distinct);
    view_broadcast(&copy, in->rank, in->shape);
    *in = copy;
}

void map_detach_unless_same(struct task *task, struct view *in, const struct view *out) {
    if (!view_coincides(in, out) || view_may_repeat(out))
        map_detach(task, in, out);
}
