/* The instructions of the 950's cube core. Its scalar unit reaches neither L1 nor L0C, so what no
 * copy can move passes through a stage in the workspace. */
#include "tile/ascend_c/emitter.h"

enum {
    MOST_FRACTALS = 255, /* along one side of a copy to L0 */
    LONGEST_SIDE = 4095  /* of a product */
};

static const char *address_of(struct emitter *e, const struct place *place) {
    return asc_text(e, "uint64_t(%s)", place->first);
}

/* The axes are the window's, and the matrix may be its transpose. */
static void load_matrix(struct emitter *e, const struct tile_value *window, const char *base,
                        const char *const axes[2], const char *fill) {
    struct matrix to = asc_matrix(e, window);
    if (!to.is_whole && to.n_columns * to.size % FRACTAL_ROW_BYTES)
        asc_refuse(e, NULL, "a copy to L1 writes whole strips of 32 bytes");
    asc_stage(e, window->type, false);
    asc_line(e, "load_matrix<%s, %zu, %zu, %zu>(%s, %s, %s, %s, %s, inward_stage);", to.type,
             to.n_rows, to.n_columns, to.pitch, to.first, asc_bare(e, base), axes[to.is_transposed],
             axes[!to.is_transposed], fill);
}

static void load_from(struct emitter *e, const struct tile_value *window,
                      const struct place *from) {
    load_matrix(e, window, address_of(e, from),
                (const char *[]){asc_whole_axis(e, from, 0), asc_whole_axis(e, from, 1)}, "{}");
}

static void write_load(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *window = op->targets[0];
    asc_matrix(e, window);
    struct place stage =
        op->opcode == TILE_COPY ? asc_place(e, op->operands[0]) : asc_stage(e, window->type, false);
    if (op->opcode == TILE_COPY) {
        load_from(e, window, &stage);
        return;
    }
    bool has_guard = asc_open_guard(e, op);
    load_matrix(e, window, asc_scalar(e, op->operands[ACCESS_POINTER]),
                (const char *[]){asc_axis(e, op, 0), asc_axis(e, op, 1)},
                asc_as_stored(e, op->operands[ACCESS_VALUE]));
    if (!has_guard)
        return;
    asc_line(e, "} else {");
    asc_hand_over(e, PIPE_MTE2, PIPE_S);
    asc_fallback(e, op, &stage);
    asc_hand_over(e, PIPE_S, PIPE_MTE2);
    load_from(e, window, &stage);
    asc_line(e, "}");
}

struct matrix asc_factor_or_sums(struct emitter *e, const struct tile_value *window) {
    struct matrix m = asc_matrix(e, window);
    bool is_some_strips =
        pipe_space_of(window) == TILE_L0C && m.n_rows == m.pitch && m.n_columns % FRACTAL_ROWS == 0;
    if (m.is_transposed || !(m.is_whole || is_some_strips))
        asc_refuse(e, NULL, "the matrix unit takes no such part of a buffer in %s",
                   tile_space_names[pipe_space_of(window)]);
    if (m.n_rows > LONGEST_SIDE || m.n_columns > LONGEST_SIDE)
        asc_refuse(e, NULL, "no side of a product is longer than %d", LONGEST_SIDE);
    return m;
}

static void write_feed(struct emitter *e, const struct tile_op *op) {
    struct matrix from = asc_matrix(e, op->operands[0]), to = asc_factor_or_sums(e, op->targets[0]);
    bool is_right = pipe_space_of(op->targets[0]) == TILE_L0B,
         transposes = is_right != from.is_transposed;
    size_t width = FRACTAL_ROW_BYTES / from.size,
           square = transposes ? max_size(width, FRACTAL_ROWS) : 1;
    size_t n_rows = div_up(round_up(from.n_rows, square), FRACTAL_ROWS);
    size_t n_strips = div_up(round_up(from.n_columns, square), width);
    if (transposes && n_strips * width > to.pitch)
        asc_refuse(e, op,
                   "8-bit factors are transposed in squares of 32, and this one has a side of %zu",
                   from.n_columns);
    if (n_rows > MOST_FRACTALS || n_strips > MOST_FRACTALS)
        asc_refuse(e, op, "no side of a copy to L0 is longer than %d fractals", MOST_FRACTALS);
    asc_line(e, "asc_copy_l12l0%c%s(%s, %s, 0, 0, %zu, %zu, %zu, %zu);", is_right ? 'b' : 'a',
             transposes ? "_transpose" : "", to.first, from.first, n_rows, n_strips,
             from.pitch / FRACTAL_ROWS, to.pitch / FRACTAL_ROWS);
}

static void write_dot(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *start = op->operands[2];
    struct matrix sums = asc_factor_or_sums(e, op->targets[0]);
    struct matrix left = asc_factor_or_sums(e, op->operands[0]),
                  right = asc_factor_or_sums(e, op->operands[1]);
    const char *clears = e->clears[op->id];
    if (left.size != right.size)
        asc_refuse(e, op, "its factors differ in width");
    if (tile_is_scalar(start) && !tile_equals(start, 0))
        asc_fill_sums(e, &sums, start);
    if (!tile_is_scalar(start) && strcmp(asc_matrix(e, start).first, sums.first) != 0)
        asc_refuse(e, op, "it may start from another slot than its target");
    asc_line(e, "asc_mmad(%s, %s, %s, %zu, %zu, %zu, NO_UNIT_FLAG, true, false, %s);", sums.first,
             left.first, right.first, sums.n_rows, left.n_columns, sums.n_columns,
             tile_is_scalar(start) && tile_equals(start, 0) ? "true"
             : clears                                       ? clears
                                                            : "false");
    if (clears)
        asc_line(e, "%s = false;", clears);
}

/* What FIX does to the sums on their way. */
struct fix {
    const struct tile_value *sums, *result;
    const struct tile_op *store; /* may be NULL */
    bool has_relu;
};

static bool is_relu(const struct tile_op *op) {
    const struct tile_op *test = tile_defined_by(op->operands[0], TILE_LT);
    if (op->opcode == TILE_MAX)
        return tile_equals(op->operands[1], 0);
    return op->opcode == TILE_SELECT && test && tile_equals(test->operands[0], 0) &&
           test->operands[1] == op->operands[1] && tile_equals(op->operands[2], 0);
}

static struct fix understand(struct emitter *e, const struct tile_op *op) {
    struct fix fix = {.store = op->opcode == TILE_STORE_BLOCK ? op : NULL};
    const struct tile_block *block = op->opcode == TILE_GROUP ? op->blocks[0] : NULL;
    for (const struct tile_op *inner = block ? block->first : NULL; inner; inner = inner->next)
        fix.store = inner->opcode == TILE_STORE_BLOCK ? inner : fix.store;
    fix.sums = fix.result =
        fix.store ? tile_accessed(fix.store) : (block ? block->last : op)->operands[0];
    const struct tile_op *last = fix.sums->op;
    if (last->opcode == TILE_CONVERT && last->operands[0]->type.element == TILE_F32 &&
        (fix.sums->type.element == TILE_F16 || fix.sums->type.element == TILE_BF16))
        last = (fix.sums = last->operands[0])->op;
    if ((fix.has_relu = last->parent == block && last->n_operands > 1 && is_relu(last)))
        fix.sums = last->operands[last->opcode == TILE_SELECT];
    if (!pipe_window_part(fix.sums, TILE_BUFFER))
        asc_refuse(
            asc_try(e, LEAVE_OUT_FOLD), fix.sums->op,
            "FIX has only x > 0 ? x : 0, and casts from f32 to f16 and bf16; try --disable fold");
    return fix;
}

static void store_sums(struct emitter *e, const struct fix *fix, const char *base,
                       const char *const axes[2]) {
    struct matrix from = asc_matrix(e, fix->sums);
    asc_stage(e, fix->result->type, true);
    asc_line(e, "store_sums<%s, %zu, %zu, %zu, %s>(%s, %s, %s, %s, outward_stage);",
             asc_stored_type(e, fix->result->type.element), from.n_rows, from.n_columns, from.pitch,
             fix->has_relu ? "true" : "false", from.first, asc_bare(e, base),
             axes[from.is_transposed], axes[!from.is_transposed]);
}

static void store_to(struct emitter *e, const struct fix *fix, const struct place *to) {
    store_sums(e, fix, address_of(e, to),
               (const char *[]){asc_whole_axis(e, to, 0), asc_whole_axis(e, to, 1)});
}

/* As the sums lie, so that this never needs the stage itself. */
static struct place stage_sums(struct emitter *e, const struct fix *fix) {
    struct place stage = asc_stage(e, fix->result->type, true);
    if (asc_matrix(e, fix->sums).is_transposed) {
        stage.strides[0] = 1;
        stage.strides[1] = stage.type.shape->dims[0];
    }
    store_to(e, fix, &stage);
    return stage;
}

static void write_store(struct emitter *e, const struct fix *fix) {
    const struct tile_op *store = fix->store;
    bool has_guard = asc_open_guard(e, store);
    store_sums(e, fix, asc_scalar(e, store->operands[ACCESS_POINTER]),
               (const char *[]){asc_axis(e, store, 0), asc_axis(e, store, 1)});
    if (!has_guard)
        return;
    asc_line(e, "} else {");
    struct place stage = stage_sums(e, fix);
    asc_hand_over(e, PIPE_FIX, PIPE_S);
    asc_fallback(e, store, &stage);
    asc_hand_over(e, PIPE_S, PIPE_FIX);
    asc_line(e, "}");
}

static void copy_to_ub(struct emitter *e, const struct fix *fix, const struct tile_value *window) {
    struct matrix from = asc_matrix(e, fix->sums);
    struct place to = asc_place(e, window);
    int64_t size = (int64_t)stored_element_bytes(to.type.element);
    int64_t pitch = from.n_rows > 1 ? to.strides[from.is_transposed] : (int64_t)from.n_columns;
    if (to.alignment < UB_BLOCK || to.strides[!from.is_transposed] != 1 || pitch <= 0 ||
        pitch * size % UB_BLOCK)
        asc_refuse(
            asc_try(e, LEAVE_OUT_SPLIT), NULL,
            "a copy from L0C to UB writes contiguous rows that begin at multiples of 32 bytes");
    asc_line(e, "sums_to_ub<%s>(%s, %s, %zu, %zu, %zu, %zu, %d);", fix->has_relu ? "true" : "false",
             to.first, from.first, from.n_rows, from.n_columns, (size_t)pitch, from.pitch,
             (int)pipe_window_part(window, TILE_ON_VECTOR)->attributes[0]);
}

static void write_fix(struct emitter *e, const struct tile_op *op) {
    struct fix fix = understand(e, op);
    asc_matrix(e, fix.sums);
    if (fix.store) {
        write_store(e, &fix);
        return;
    }
    struct place to = asc_place(e, op->targets[0]);
    if (to.space == TILE_UB) {
        copy_to_ub(e, &fix, op->targets[0]);
    } else if (to.space == TILE_GM) {
        store_to(e, &fix, &to);
    } else {
        struct place stage = stage_sums(e, &fix);
        asc_hand_over(e, PIPE_FIX, PIPE_MTE2);
        load_from(e, op->targets[0], &stage);
        asc_hand_over(e, PIPE_MTE2, PIPE_FIX);
    }
}

void asc_cube_instruction(struct emitter *e, const struct tile_op *op) {
    if (op->pipe == PIPE_MTE2)
        write_load(e, op);
    else if (op->pipe == PIPE_FIX)
        write_fix(e, op);
    else if (op->opcode == TILE_DOT)
        write_dot(e, op);
    else if (pipe_space_of(op->targets[0]) == TILE_L0C)
        asc_start_sums(e, op);
    else
        write_feed(e, op);
}
