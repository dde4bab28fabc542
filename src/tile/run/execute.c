#include "tile/run/execute.h"

#include "base/clock.h"
#include "tile/run/evaluate.h"

#include <sched.h>

struct step {
    struct tile_run *run;
    const struct tile_op *op;
    void *const *in;
    void *out;
    struct tile_type type; /* of the result, or else of the first operand */
    double start_seconds;  /* of a poll */
};

static bool has_failed(struct tile_run *run) {
    return atomic_load(&run->failed_program) != INT64_MAX;
}

static int64_t operand(const struct step *s, size_t slot, size_t i) {
    return tile_element_of(s->op->operands[slot], s->in[slot], i);
}

static void elementwise(const struct step *s) {
    struct tile_evaluation evaluation = tile_evaluation(s->op);
    int64_t bits[3] = {0};
    for (size_t i = 0; i < s->type.shape->count; i++) {
        for (size_t slot = 0; slot < s->op->n_operands; slot++)
            bits[slot] = operand(s, slot, i);
        tile_set(s->type.element, s->out, i, tile_evaluate(&evaluation, bits));
    }
}

static void lay_out(const struct step *s) {
    bool inserts = s->op->opcode == TILE_INSERT;
    const struct tile_shape *shape = inserts ? s->op->operands[1]->type.shape : s->type.shape;
    const int64_t *strides = s->op->attributes + 1;
    int64_t index[TILE_MAX_RANK] = {0};
    int64_t at = s->op->attributes[0] + (s->op->n_operands > 1 ? operand(s, 1 + inserts, 0) : 0);
    /* No shift can lead out of the tile. */
    size_t last = s->op->n_operands ? s->op->operands[0]->type.shape->count - 1 : 0;
    if (inserts)
        memmove(s->out, s->in[0], tile_bytes(s->type));
    for (size_t i = 0; i < shape->count; i++) {
        if (inserts)
            tile_set(s->type.element, s->out, (size_t)at & last, operand(s, 1, i));
        else
            tile_set(s->type.element, s->out, i,
                     s->op->n_operands ? operand(s, 0, (size_t)at & last) : at);
        for (size_t axis = shape->rank; axis-- > 0;) {
            at += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            at -= strides[axis] * shape->dims[axis];
            index[axis] = 0;
        }
    }
}

/* Float sums are kept in f32 or f64, and rounded to a narrower result only at the end. */
static int64_t dot_chain(const struct step *s, int64_t start, size_t a_at, size_t b_at, size_t k,
                         size_t n) {
    enum tile_element a = s->op->operands[0]->type.element, b = s->op->operands[1]->type.element;
    double sum = tile_to_double(s->type.element, start);
    for (size_t i = 0; i < k; i++) {
        double x = tile_to_double(a, operand(s, 0, a_at + i));
        double y = tile_to_double(b, operand(s, 1, b_at + i * n));
        sum = s->type.element == TILE_F64 || s->type.element == TILE_I32
                  ? fma(x, y, sum)
                  : fmaf((float)x, (float)y, (float)sum);
    }
    return s->type.element == TILE_I32 ? (int64_t)sum : tile_from_double(s->type.element, sum);
}

static void dot(const struct step *s) {
    const struct tile_shape *shape = s->type.shape;
    size_t m = (size_t)shape->dims[shape->rank - 2], n = (size_t)shape->dims[shape->rank - 1];
    size_t k = (size_t)s->op->operands[0]->type.shape->dims[shape->rank - 1];
    for (size_t i = 0; i < shape->count; i++)
        tile_set(s->type.element, s->out, i,
                 dot_chain(s, operand(s, 2, i), i / n * k, i / (m * n) * k * n + i % n, k, n));
}

static void histogram(const struct step *s) {
    uint32_t *counts = memset(s->out, 0, tile_bytes(s->type));
    for (size_t i = 0; i < s->op->operands[0]->type.shape->count; i++)
        if (operand(s, 1, i) && (uint64_t)operand(s, 0, i) < s->type.shape->count)
            counts[operand(s, 0, i)]++;
}

static void prefix_sum(const struct step *s) {
    size_t n = (size_t)s->type.shape->dims[s->type.shape->rank - 1];
    for (size_t at = 0; at < s->type.shape->count; at += n)
        s->run->routines->scan((const float *)s->in[0] + at, n, (float *)s->out + at);
}

/* Puts `wanted` in if `*seen` is still there, and otherwise what is there into `*seen`. */
static bool exchange(char *address, size_t n_bytes, int64_t *seen, int64_t wanted) {
#define EXCHANGE(type)                                                                             \
    if (n_bytes == sizeof(type)) {                                                                 \
        type found = __sync_val_compare_and_swap((type *)address, (type)*seen, (type)wanted);      \
        bool is_done = found == *seen;                                                             \
        *seen = (int64_t)found;                                                                    \
        return is_done;                                                                            \
    }
    EXCHANGE(int8_t) /* NOLINT(bugprone-macro-parentheses) */
    EXCHANGE(int16_t)
    EXCHANGE(int32_t)
    EXCHANGE(int64_t)
    return false;
}

static int64_t load_atomically(const char *address, size_t n_bytes) {
    return n_bytes == 1   ? __atomic_load_n((const int8_t *)address, __ATOMIC_SEQ_CST)
           : n_bytes == 2 ? __atomic_load_n((const int16_t *)address, __ATOMIC_SEQ_CST)
           : n_bytes == 4 ? __atomic_load_n((const int32_t *)address, __ATOMIC_SEQ_CST)
                          : __atomic_load_n((const int64_t *)address, __ATOMIC_SEQ_CST);
}

static int64_t poll(const struct step *s, const char *address, size_t i) {
    int64_t timeout = operand(s, ATOMIC_TIMEOUT, i);
    for (;; sched_yield()) {
        int64_t seen = load_atomically(address, tile_elements[s->type.element].n_bytes);
        double ns = s->run->reach ? s->run->polled_ns : (clock_seconds() - s->start_seconds) * 1e9;
        if (seen == operand(s, ACCESS_VALUE, i) || has_failed(s->run) ||
            (timeout >= 0 && ns >= (double)timeout))
            return seen;
        if (s->run->reach) {
            s->run->must_poll_again = true;
            return seen;
        }
    }
}

static int64_t update_atomically(const struct step *s, char *address, size_t i) {
    int64_t kind = s->op->attributes[0];
    if (kind == TILE_ATOMIC_POLL)
        return poll(s, address, i);
    size_t n_bytes = tile_elements[s->type.element].n_bytes;
    struct tile_evaluation evaluation = {(enum tile_opcode)kind, s->type.element, s->type.element};
    int64_t bits[3] = {load_atomically(address, n_bytes), operand(s, ACCESS_VALUE, i)};
    while (kind != TILE_ATOMIC_LOAD &&
           (kind != TILE_ATOMIC_COMPARE || bits[0] == operand(s, ATOMIC_EXPECTED, i)) &&
           !exchange(address, n_bytes, &bits[0],
                     kind < TILE_ATOMIC_LOAD ? tile_evaluate(&evaluation, bits) : bits[1]))
        continue;
    return bits[0];
}

static char *reach_element(const struct step *s, int64_t address, enum tile_element element) {
    struct tile_footprint bytes;
    bytes.address = (uint64_t)address;
    bytes.n_bytes = tile_elements[element].n_bytes;
    bytes.rank = 0;
    return s->run->reach(s->run, s->op, &bytes);
}

static void access_elements(const struct step *s) {
    enum tile_element element = s->op->operands[ACCESS_VALUE]->type.element;
    for (size_t i = 0; i < s->type.shape->count; i++) {
        int64_t pointer = operand(s, ACCESS_POINTER, i), value = operand(s, ACCESS_VALUE, i);
        bool is_on = operand(s, ACCESS_MASK, i);
        char *address =
            is_on && s->run->reach ? reach_element(s, pointer, element) : tile_address(pointer);
        if (s->op->opcode == TILE_LOAD)
            tile_set(element, s->out, i, is_on ? tile_get(element, address, 0) : value);
        else if (s->op->opcode == TILE_ATOMIC)
            tile_set(element, s->out, i, is_on ? update_atomically(s, address, i) : 0);
        else if (is_on)
            tile_set(element, address, 0, value);
    }
}

/* A block access, with its axes of extent 1 left out, and others put before it to make two. */
struct box {
    size_t rank, n_bytes;
    struct box_axis {
        int64_t extent, begin, end;
        ptrdiff_t in_tile, in_memory; /* strides */
    } axes[TILE_MAX_RANK + 2];
    bool is_load;
    char fill[CACHE_LINE];
    block_copy_fn *copy;
};

static void fill(const struct box *box, char *from, const char *end) {
    for (; from + CACHE_LINE <= end; from += CACHE_LINE)
        memcpy(from, box->fill, CACHE_LINE);
    memcpy(from, box->fill, (size_t)(end - from));
}

static void move_box(const struct box *box, size_t level, char *tile, uint64_t memory) {
    const struct box_axis *axis = &box->axes[level], *next = axis + 1;
    if (box->is_load && axis->end - axis->begin < axis->extent) {
        fill(box, tile, tile + axis->begin * axis->in_tile);
        fill(box, tile + axis->end * axis->in_tile, tile + axis->extent * axis->in_tile);
    }
    if (level + 1 == box->rank)
        return;
    bool is_matrix = level + 2 == box->rank, has_margins = next->end - next->begin < next->extent;
    for (int64_t i = axis->begin; i < axis->end && (!is_matrix || has_margins); i++)
        move_box(box, level + 1, tile + i * axis->in_tile,
                 memory + (uint64_t)i * (uint64_t)axis->in_memory);
    if (!is_matrix || axis->begin == axis->end || next->begin == next->end)
        return;
    char *near = tile + axis->begin * axis->in_tile + next->begin * next->in_tile;
    char *far = tile_address((int64_t)(memory + (uint64_t)axis->begin * (uint64_t)axis->in_memory +
                                       (uint64_t)next->begin * (uint64_t)next->in_memory));
    size_t n_rows = (size_t)(axis->end - axis->begin),
           n_columns = (size_t)(next->end - next->begin);
    /* A stride that is never taken may be anything, and must not form a pointer. */
    ptrdiff_t down = n_rows > 1 ? axis->in_memory : 0, across = n_columns > 1 ? next->in_memory : 0;
    if (box->is_load)
        box->copy(near, axis->in_tile, next->in_tile, far, down, across, n_rows, n_columns,
                  box->n_bytes);
    else
        box->copy(far, down, across, near, axis->in_tile, next->in_tile, n_rows, n_columns,
                  box->n_bytes);
}

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

static struct box_axis box_axis(const struct step *s, size_t axis) {
    struct tile_type type = tile_accessed(s->op)->type;
    int64_t extent = type.shape->dims[axis];
    int64_t begin = clamp(operand(s, tile_block_operand(s->op, TILE_BEGIN, axis), 0), 0, extent);
    return (struct box_axis){
        extent, begin,
        clamp(operand(s, tile_block_operand(s->op, TILE_END, axis), 0), begin, extent),
        type.shape->strides[axis] * (ptrdiff_t)tile_elements[type.element].n_bytes,
        operand(s, tile_block_operand(s->op, TILE_STRIDE, axis), 0)};
}

bool tile_block_footprint(const struct tile_op *op, void *const *operands,
                          struct tile_footprint *bytes) {
    const struct step s = {.op = op, .in = operands};
    struct tile_type type = tile_accessed(op)->type;
    bytes->address = (uint64_t)operand(&s, ACCESS_POINTER, 0);
    bytes->n_bytes = tile_elements[type.element].n_bytes;
    bytes->rank = type.shape->rank;
    for (size_t i = 0; i < bytes->rank; i++) {
        struct box_axis axis = box_axis(&s, i);
        if (axis.begin == axis.end)
            return false;
        bytes->address += (uint64_t)axis.begin * (uint64_t)axis.in_memory;
        bytes->axes[i] = (struct tile_stride){axis.end - axis.begin, axis.in_memory};
    }
    return true;
}

static uint64_t reach_block(const struct step *s) {
    uint64_t base = (uint64_t)operand(s, ACCESS_POINTER, 0);
    struct tile_footprint bytes;
    if (!s->run->reach || !tile_block_footprint(s->op, s->in, &bytes))
        return base;
    base -= bytes.address;
    return base + (uintptr_t)s->run->reach(s->run, s->op, &bytes);
}

static void access_block(const struct step *s) {
    struct tile_type type = tile_accessed(s->op)->type;
    struct box box;
    box.n_bytes = tile_elements[type.element].n_bytes;
    box.is_load = s->op->opcode == TILE_LOAD_BLOCK;
    box.copy = s->run->routines->copy;
    box.axes[0] = box.axes[1] = (struct box_axis){1, 0, 1, (ptrdiff_t)tile_bytes(type)};
    box.rank = 2;
    for (size_t i = 0; i < type.shape->rank; i++) {
        struct box_axis axis = box_axis(s, i);
        if (axis.begin == axis.end)
            box.axes[0].end = box.axes[1].end = 0;
        if (axis.extent > 1)
            box.axes[box.rank++] = axis;
    }
    if (box.is_load) {
        uint64_t pattern = 0;
        for (size_t i = 0; i < sizeof pattern / box.n_bytes; i++)
            tile_set(type.element, &pattern, i, operand(s, ACCESS_VALUE, 0));
        for (size_t at = 0; at < sizeof box.fill; at += sizeof pattern)
            memcpy(box.fill + at, &pattern, sizeof pattern);
    }
    move_box(&box, box.rank > 2, box.is_load ? s->out : s->in[ACCESS_VALUE], reach_block(s));
}

bool tile_execute(struct tile_run *run, const struct tile_op *op, void *const *operands,
                  void *result) {
    if (tile_opcodes[op->opcode].traits & TILE_SPEAKS)
        return tile_speak(run, op, operands);
    if (op->opcode == TILE_FENCE) /* a program may be waiting for one that has failed */
        return !has_failed(run);
    bool polls = op->opcode == TILE_ATOMIC && op->attributes[0] == TILE_ATOMIC_POLL;
    const struct step s = {run,
                           op,
                           operands,
                           result,
                           (op->n_results ? op->results[0] : op->operands[0])->type,
                           polls ? clock_seconds() : 0};
    switch (op->opcode) {
    case TILE_CONSTANT:
        tile_set(s.type.element, s.out, 0, op->attributes[0]);
        break;
    case TILE_IOTA:
    case TILE_VIEW:
    case TILE_INSERT:
        lay_out(&s);
        break;
    case TILE_COPY:
    case TILE_VLOAD:
        for (size_t i = 0; i < s.type.shape->count; i++)
            tile_set(s.type.element, s.out, i, operand(&s, 0, i));
        break;
    case TILE_UNDEFINED:
        memset(s.out, -1, tile_bytes(s.type));
        break;
    case TILE_TAKE:
        for (size_t i = 0, last = op->operands[0]->type.shape->count - 1; i < s.type.shape->count;
             i++)
            tile_set(s.type.element, s.out, i, operand(&s, 0, (size_t)operand(&s, 1, i) & last));
        break;
    case TILE_DOT:
        dot(&s);
        break;
    case TILE_PREFIX_SUM:
        prefix_sum(&s);
        break;
    case TILE_HISTOGRAM:
        histogram(&s);
        break;
    case TILE_LOAD:
    case TILE_STORE:
    case TILE_ATOMIC:
        access_elements(&s);
        return op->opcode != TILE_ATOMIC || !has_failed(run);
    case TILE_LOAD_BLOCK:
    case TILE_STORE_BLOCK:
        access_block(&s);
        break;
    default:
        elementwise(&s);
    }
    return true;
}
