/* feed: brings a dot's factors from L1 to L0A and L0B, in a loop over stretches of k if they are
 * too large for that. The sums stay in L0C, so each is still one ascending chain. */
#include "tile/ascend/tiles.h"

static struct tile_value *stretch(struct tile_builder *b, struct tile_value *factor, size_t side,
                                  int64_t k, struct tile_value *index) {
    const struct tile_op *view = tile_defined_by(factor, TILE_VIEW);
    struct tile_layout layout = view ? tile_layout_of(view) : tile_dense_layout(factor->type.shape);
    const struct tile_shape *shape = tile_resized(b->program, factor->type.shape, !side, k);
    struct tile_value *shift =
        index ? tile_immediate(b, TILE_MUL, index, k * layout.strides[!side]) : NULL;
    struct tile_value *window =
        make_window(b, view ? view->operands[0] : factor, shape, layout, shift);
    return make_copy(b, window, NULL, side ? TILE_L0B : TILE_L0A);
}

static struct tile_value *multiply(struct tile_builder *b, const struct tile_op *dot,
                                   struct tile_value *const factors[2], struct tile_value *sums) {
    struct tile_value *result = tile_repeat(b, dot, TILE_VALUES(factors[0], factors[1], sums));
    result->space = TILE_L0C;
    return result;
}

/* The first stretch starts from the scalar, which saves filling L0C. */
static struct tile_value *multiply_from_scalar(struct tile_builder *b, const struct tile_op *dot,
                                               struct tile_value *const factors[2]) {
    struct tile_value **arguments = b->block->arguments;
    struct tile_builder branches[2];
    struct tile_op *choice = tile_new_if(b, tile_immediate(b, TILE_EQ, arguments[0], 0), branches);
    for (size_t i = 0; i < 2; i++)
        tile_yield(
            &branches[i], 1,
            TILE_VALUES(multiply(&branches[i], dot, factors, i ? arguments[1] : dot->operands[2])));
    tile_add_result(b->program, choice, dot->results[0]->type)->space = TILE_L0C;
    return tile_insert(b, choice);
}

static int64_t longest_stretch(const struct tile_program *program, const struct tile_op *dot) {
    int64_t k = dot->operands[0]->type.shape->dims[1];
    for (size_t side = 0; side < 2; side++) {
        struct tile_type type = dot->operands[side]->type;
        enum tile_space space = side ? TILE_L0B : TILE_L0A;
        size_t line_bytes = tile_bytes(type) / (size_t)type.shape->dims[!side];
        line_bytes =
            max_size(line_bytes, (size_t)FRACTAL_ROWS * tile_elements[type.element].n_bytes);
        while (k > FRACTAL_ROWS && (size_t)k * line_bytes > program->plan->choices.limits[space])
            k /= 2;
    }
    return k;
}

static void feed(struct tile_builder *b, struct tile_op *dot, void *context UNUSED) {
    if (dot->opcode != TILE_DOT)
        return;
    int64_t k = longest_stretch(b->program, dot);
    size_t n_stretches = (size_t)(dot->operands[0]->type.shape->dims[1] / k);
    struct tile_value *factors[2], *sums = dot->operands[2];
    if (n_stretches == 1) {
        for (size_t side = 0; side < 2; side++)
            dot->operands[side] = stretch(b, dot->operands[side], side, k, NULL);
        return;
    }
    struct tile_builder body;
    bool is_scalar = tile_is_scalar(sums);
    sums = is_scalar ? make_undefined(b, dot->results[0]->type, TILE_L0C) : sums;
    struct tile_op *loop = new_loop(b, n_stretches, 1, &sums, &body);
    for (size_t side = 0; side < 2; side++)
        factors[side] = stretch(&body, dot->operands[side], side, k, body.block->arguments[0]);
    sums = is_scalar ? multiply_from_scalar(&body, dot, factors)
                     : multiply(&body, dot, factors, body.block->arguments[1]);
    end_loop(b, loop, &body, &sums);
    tile_replace(dot, loop->results);
}

void ascend_feed(struct tile_program *program) {
    tile_rewrite(program, program->body, feed, NULL);
    tile_sweep(program);
}
