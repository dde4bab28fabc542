/* Only a product writes L0C. So a fill is a product of constants, and a copy from L1 one with the
 * identity. Both need room in L0A and L0B: beyond the buffers, or else in their place, if they hold
 * nothing of worth just then. A fill with zeros before a loop of products is left to the first of
 * those. */
#include "tile/ascend_c/emitter.h"

enum {
    SQUARE_BYTES = 1024,   /* 16 x 16 floats */
    CONSTANTS_BYTES = 2048 /* in L1; helpers/cube.h has their layout */
};

static bool is_on(const struct tile_value *value, const struct tile_op *buffer) {
    return !tile_is_scalar(value) && pipe_window_part(value, TILE_BUFFER) == buffer;
}

static bool starts_sums(const struct tile_op *op) {
    return op->pipe && op->opcode == TILE_COPY && op->targets &&
           pipe_space_of(op->targets[0]) == TILE_L0C;
}

struct search {
    const struct tile_op *buffer; /* NULL: look for a start of sums */
    bool is_found;
};

static void look(struct tile_op *op, void *context) {
    struct search *s = context;
    s->is_found |= !s->buffer && starts_sums(op);
    for (size_t i = 0;
         s->buffer && op->opcode != TILE_SLOT && op->opcode != TILE_VIEW && i < op->n_operands; i++)
        s->is_found |= is_on(op->operands[i], s->buffer);
    for (size_t i = 0; s->buffer && op->targets && i < op->n_results; i++)
        s->is_found |= is_on(op->targets[i], s->buffer);
}

static bool contains(const struct tile_op *op, const struct tile_op *buffer) {
    struct search search = {buffer};
    tile_visit((struct tile_op *)op, look, &search);
    return search.is_found;
}

static bool is_same_slot(const struct tile_value *a, const struct tile_value *b) {
    const struct tile_op *x = pipe_window_part(a, TILE_SLOT), *y = pipe_window_part(b, TILE_SLOT);
    return pipe_window_part(a, TILE_BUFFER) == pipe_window_part(b, TILE_BUFFER) &&
           (x ? x->operands[1] : NULL) == (y ? y->operands[1] : NULL) &&
           pipe_window_part(a, TILE_VIEW) == pipe_window_part(b, TILE_VIEW);
}

/* Whether no sums are started between the copy of a factor and its product. */
static bool is_safe(const struct tile_op *dot, const struct tile_value *factor) {
    for (const struct tile_op *op = dot; op->opcode != TILE_CORE;) {
        bool is_leaving = !op->previous;
        op = is_leaving ? op->parent->owner : op->previous;
        if (op->pipe == PIPE_MTE1 && is_same_slot(op->targets[0], factor))
            return true;
        if (!(is_leaving && op->opcode == TILE_IF) && contains(op, NULL))
            return false;
    }
    return true;
}

static void check_factors(struct tile_op *op, void *context) {
    if (op->opcode == TILE_DOT && !(is_safe(op, op->operands[0]) && is_safe(op, op->operands[1])))
        asc_refuse(asc_try(context, USE_ONE_SLOT), NULL,
                   "it needs L0A and L0B, where a factor may be waiting for its product");
}

static bool always_turns(const struct tile_op *loop) {
    int64_t first, end, step;
    return tile_is_constant(loop->operands[FOR_FIRST], &first) &&
           tile_is_constant(loop->operands[FOR_END], &end) && first < end &&
           tile_is_constant(loop->operands[FOR_STEP], &step) && step > 0;
}

static const struct tile_op *next_user(const struct tile_op *op, const struct tile_value *sums) {
    while (op && !contains(op, pipe_window_part(sums, TILE_BUFFER)))
        op = op->next;
    return op;
}

/* The dot with which each turn of the loop begins its work on the sums, or NULL. */
static const struct tile_op *first_product(const struct tile_op *loop,
                                           const struct tile_value *sums) {
    const struct tile_op *op = next_user(loop->blocks[0]->first, sums);
    if (op && op->opcode == TILE_FOR && always_turns(op))
        return first_product(op, sums);
    bool is_product = op && op->opcode == TILE_DOT && is_same_slot(op->targets[0], sums) &&
                      !tile_is_scalar(op->operands[2]);
    return is_product ? op : NULL;
}

static bool is_known(const struct emitter *e, const struct tile_op *loop) {
    for (size_t i = 0; i < FOR_CARRIED; i++)
        if (!e->texts[loop->operands[i]->id] && !tile_defined_by(loop->operands[i], TILE_CONSTANT))
            return false;
    return true;
}

static size_t room_in(const struct emitter *e, enum tile_space space) {
    return e->program->chip->capacity_bytes[space] - e->used_bytes[space];
}

/* The last arguments of the helpers: the constants, and where the two factors may go. `*n_bytes`
 * is the room that the left one needs, and becomes what it has. */
static const char *scratch(struct emitter *e, size_t *n_bytes) {
    bool has_room = room_in(e, TILE_L0A) >= *n_bytes && room_in(e, TILE_L0B) >= SQUARE_BYTES;
    if (room_in(e, TILE_L1) < CONSTANTS_BYTES)
        asc_refuse(asc_try(e, USE_ONE_SLOT), NULL, "it needs %d bytes of L1 beside the buffers",
                   CONSTANTS_BYTES);
    if (!has_room && e->op->opcode == TILE_DOT)
        asc_refuse(asc_try(e, USE_ONE_SLOT), NULL,
                   "to start from a number other than 0, it needs more room in L0A and L0B");
    if (!has_room && !e->may_spoil_factors)
        tile_visit_block(e->program->body, check_factors, e);
    e->may_spoil_factors |= !has_room;
    e->has_constants = true;
    *n_bytes = has_room ? room_in(e, TILE_L0A) : e->program->chip->capacity_bytes[TILE_L0A];
    return asc_text(e, "l1_constants, (__ca__ float *)%zu, (__cb__ float *)%zu",
                    has_room ? e->used_bytes[TILE_L0A] : 0, has_room ? e->used_bytes[TILE_L0B] : 0);
}

void asc_fill_sums(struct emitter *e, const struct matrix *sums, const struct tile_value *value) {
    int64_t bits = 0;
    bool is_float = value->type.element == TILE_F32;
    size_t n_bytes = sums->pitch * FRACTAL_ROW_BYTES;
    if (is_float ? tile_is_constant(value, &bits) && bits == INT32_MIN : !tile_equals(value, 0))
        asc_refuse(e, NULL,
                   "L0C can be filled with no integer but 0, and not with -0; try --reassociate");
    asc_line(e, "fill_sums<%zu, %zu>(%s%s%s, %s, %s);", sums->n_rows, sums->n_columns,
             is_float ? "" : "(__cc__ float *)(", sums->first, is_float ? "" : ")",
             is_float ? asc_as_stored(e, value) : "0.0f", scratch(e, &n_bytes));
}

static void copy(struct emitter *e, const struct matrix *sums, const struct tile_value *start) {
    struct matrix from = asc_matrix(e, start);
    size_t square_bytes = sums->pitch * FRACTAL_ROWS * sizeof(float), n_bytes = square_bytes,
           n_each = FRACTAL_ROWS;
    if (start->type.element != TILE_F32 || from.is_transposed ||
        n_bytes > e->program->chip->capacity_bytes[TILE_L0A])
        asc_refuse(e, NULL,
                   "only an upright matrix of f32, of up to 1,024 rows, gets from L1 to L0C; try "
                   "--reassociate");
    if (asc_may_be_infinite(e, start))
        asc_refuse(e, NULL,
                   "a product's start gets to L0C as a product with the identity, which would make "
                   "NaNs of its infinities; try --reassociate");
    const char *arguments = scratch(e, &n_bytes);
    while (n_each < from.n_columns && 2 * n_each / FRACTAL_ROWS * square_bytes <= n_bytes)
        n_each *= 2;
    asc_stage(e,
              (struct tile_type){
                  TILE_F32, tile_shape(e->program, 2, (int64_t[]){FRACTAL_ROWS, FRACTAL_ROWS})},
              false);
    asc_line(e, "copy_to_sums<%zu, %zu, %zu, %zu>(%s, %s, %s);", from.n_rows, from.n_columns,
             from.pitch, n_each, sums->first, from.first, arguments);
    e->needs_identity = true;
}

void asc_start_sums(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *start = op->operands[0];
    struct matrix sums = asc_factor_or_sums(e, op->targets[0]);
    if (!tile_is_scalar(start)) {
        copy(e, &sums, start);
        return;
    }
    const struct tile_op *loop = next_user(op->next, op->targets[0]);
    bool may_wait = tile_equals(start, 0) && loop && loop->opcode == TILE_FOR && is_known(e, loop);
    const struct tile_op *dot = may_wait ? first_product(loop, op->targets[0]) : NULL;
    if (!dot) {
        asc_fill_sums(e, &sums, start);
        return;
    }
    asc_line(e, "bool %s = true;", e->clears[dot->id] = asc_new_name(e, "is_first"));
    if (always_turns(loop))
        return;
    asc_line(e, "if (!(%s)) {", asc_goes_on(e, loop, asc_wide(e, loop->operands[FOR_FIRST])));
    asc_fill_sums(e, &sums, start);
    asc_line(e, "}");
}
