/* dots: cuts a product that is too large for L0C, L1 or one row of fractals in L0A and L0B into
 * loops over smaller ones, with k ascending. Operands that were just loaded are loaded
 * in pieces. */
#include "tile/ascend/piece.h"

struct sizes {
    int64_t m, n, k;
};

static struct sizes fitting(const struct tile_program *program, struct sizes s, int64_t size) {
    const size_t *limits = program->plan->choices.limits;
    int64_t most_m = (int64_t)limits[TILE_L0A] / FRACTAL_ROW_BYTES;
    int64_t most_n = (int64_t)limits[TILE_L0B] / FRACTAL_ROWS / size;
    most_m = most_m < (int64_t)limits[TILE_L0A] / FRACTAL_ROWS / size
                 ? most_m
                 : (int64_t)limits[TILE_L0A] / FRACTAL_ROWS / size;
    s.m = s.m < most_m ? s.m : most_m;
    s.n = s.n < most_n ? s.n : most_n;
    while ((s.m < FRACTAL_ROWS ? FRACTAL_ROWS : s.m) * s.n > (int64_t)limits[TILE_L0C])
        *(s.m > s.n ? &s.m : &s.n) /= 2;
    while ((s.m > s.n ? s.m : s.n) * s.k * size > (int64_t)limits[TILE_L1])
        *(s.k > FRACTAL_ROWS ? &s.k : s.m > s.n ? &s.m : &s.n) /= 2;
    return s;
}

static bool is_fresh_load(const struct tile_value *tile, const void *context) {
    const struct tile_op *dot = context;
    const struct tile_value *source = transposed_source(tile);
    const struct tile_op *load = tile_defined_by(source ? source : tile, TILE_LOAD_BLOCK);
    return load && load->parent == dot->parent && !writes_between(load, dot);
}

static struct region matrix(struct tile_builder *b, int64_t n_rows, int64_t n_columns,
                            struct tile_value *row, struct tile_value *column) {
    return (struct region){tile_shape(b->program, 2, (int64_t[]){n_rows, n_columns}),
                           {row, column}};
}

/* Adds to `sums` the products of the stretch of k that begins at `depth`. */
static struct tile_value *multiply(struct tile_builder *b, struct tile_op *dot, struct sizes s,
                                   const struct region *box, struct tile_value *depth,
                                   struct tile_value *sums) {
    struct cutter c = {b, is_fresh_load, dot};
    struct region left = matrix(b, s.m, s.k, box->starts[0], depth);
    struct region right = matrix(b, s.k, s.n, depth, box->starts[1]);
    struct tile_value *in[] = {cut(&c, dot->operands[0], &left), NULL, sums};
    in[1] = cut(&c, dot->operands[1], &right);
    struct tile_op *op = tile_new_op(b, TILE_DOT, 3, in);
    tile_add_result(b->program, op, (struct tile_type){sums->type.element, box->shape});
    return tile_insert(b, op);
}

static struct tile_value *multiply_box(struct tile_builder *b, struct tile_op *dot, struct sizes s,
                                       const struct region *box) {
    int64_t k = dot->operands[0]->type.shape->dims[1];
    struct tile_value *sums = cut(&(struct cutter){b, is_fresh_load, dot}, dot->operands[2], box);
    if (s.k == k)
        return multiply(b, dot, s, box, NULL, sums);
    struct tile_builder body;
    sums = tile_broadcast(b, sums, box->shape);
    struct tile_op *loop = new_loop(b, (size_t)(k / s.k), 1, &sums, &body);
    struct tile_value *depth = tile_immediate(&body, TILE_MUL, body.block->arguments[0], s.k);
    sums = multiply(&body, dot, s, box, depth, body.block->arguments[1]);
    return end_loop(b, loop, &body, &sums);
}

static void tile_dot(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (op->opcode != TILE_DOT)
        return;
    struct tile_type type = op->results[0]->type, left = op->operands[0]->type;
    struct sizes all = {type.shape->dims[0], type.shape->dims[1], left.shape->dims[1]};
    struct sizes s = fitting(b->program, all, tile_elements[left.element].n_bytes);
    struct region box = matrix(b, s.m, s.n, NULL, NULL);
    struct tile_value *result;
    if (box.shape == type.shape && s.k == all.k)
        return;
    if (box.shape == type.shape) {
        result = multiply_box(b, op, s, &box);
    } else {
        struct tile_builder body;
        struct tile_layout layout = tile_dense_layout(type.shape);
        result = make_undefined(b, type, TILE_UB);
        struct tile_op *loop = new_loop(b, type.shape->count / box.shape->count, 1, &result, &body);
        box = nth_region(&body, type.shape, box.shape, body.block->arguments[0]);
        struct tile_value *piece = multiply_box(&body, op, s, &box);
        result = make_insert(&body, body.block->arguments[1], piece, layout,
                             region_shift(&body, &box, layout.strides));
        result = end_loop(b, loop, &body, &result);
    }
    tile_replace(op, &result);
}

void ascend_tile_dots(struct tile_program *program) {
    tile_rewrite(program, program->body, tile_dot, NULL);
    tile_sweep(program);
}
