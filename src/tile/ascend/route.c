/* route: copies each tile to where its users need it. A dot's factors go to L1, straight from GM if
 * they are loaded there, and the start of its sums to L0C. Between cube and vector, A2 and A3 go
 * through the workspace. A copy stands right after its source, so a loop does not repeat it. */
#include "tile/ascend/tiles.h"

struct router {
    struct tile_program *program;
    struct tile_map copies;
};

static enum tile_space next_hop(const struct chip *chip, enum tile_space from, enum tile_space to) {
    bool crosses = from == TILE_UB || to == TILE_UB;
    return crosses && from != TILE_GM && !chip->has_direct_copies ? TILE_GM : to;
}

static struct tile_value *make_route(struct router *r, struct tile_value *tile, enum tile_space to);

/* `to` is UB or L1. */
static struct tile_value *routed(struct router *r, struct tile_value *tile, enum tile_space to) {
    if (tile_is_scalar(tile) || space_of(tile) == to)
        return tile;
    const uintptr_t key[] = {(uintptr_t)tile, to};
    void **slot = tile_map_slot(r->program, &r->copies, key, sizeof key);
    return *slot = *slot ? *slot : make_route(r, tile, to);
}

static struct tile_value *make_route(struct router *r, struct tile_value *tile,
                                     enum tile_space to) {
    struct tile_builder b = builder_after(r->program, tile);
    if (to == TILE_L1 && tile_defined_by(tile, TILE_LOAD_BLOCK)) {
        tile = tile_insert(&b, tile_clone(&b, tile->op, &(struct tile_map){0}));
        tile->space = TILE_L1;
    }
    while (space_of(tile) != to)
        tile = make_copy(&b, tile, NULL, next_hop(r->program->chip, space_of(tile), to));
    return tile;
}

/* MTE1 transposes as it fills L0. */
static struct tile_value *as_factor(struct router *r, struct tile_builder *b,
                                    struct tile_value *tile) {
    struct tile_value *source = transposed_source(tile);
    if (!source)
        return routed(r, tile, TILE_L1);
    return make_window(b, routed(r, source, TILE_L1), tile->type.shape, tile_layout_of(tile->op),
                       NULL);
}

/* A dot overwrites these, so each user gets its own. */
static struct tile_value *as_sums(struct router *r, struct tile_builder *b,
                                  struct tile_value *tile) {
    struct tile_value *scalar = tile_unsplat(tile);
    if (tile_is_scalar(tile) || tile->space == TILE_L0C)
        return tile;
    return make_copy(b, scalar != tile ? scalar : routed(r, tile, TILE_L1), tile->type.shape,
                     TILE_L0C);
}

struct survey {
    struct tile_program *program;
    struct tile_op **ops;
    size_t n_ops;
};

static void list_op(struct tile_op *op, void *context) {
    struct survey *survey = context;
    if (op->opcode != TILE_STORE_BLOCK && !is_inner(op)) /* the FIX pipe takes those from L0C */
        *TILE_APPEND(survey->program, survey->ops, survey->n_ops) = op;
}

void ascend_route(struct tile_program *program) {
    struct router r = {program};
    struct survey survey = {program};
    tile_visit_block(program->body, list_op, &survey);
    /* From the last, so that a dot sees the source of a transposition before that is copied. */
    for (size_t n = survey.n_ops; n-- > 0;) {
        struct tile_op *op = survey.ops[n];
        struct tile_builder b = tile_builder_before(program, op);
        for (size_t i = 0; i < op->n_operands; i++) {
            struct tile_value *target = edge_target(op, i), **operand = &op->operands[i];
            if (op->opcode == TILE_DOT && i < 2)
                *operand = as_factor(&r, &b, *operand);
            else if (op->opcode == TILE_DOT || (target && target->space == TILE_L0C))
                *operand = as_sums(&r, &b, *operand);
            else
                *operand = routed(&r, *operand, TILE_UB);
        }
    }
    tile_sweep(program);
}
