/* Control flow. Triton makes jumps only for early returns, so they never form a loop. A conditional
 * jump becomes an if that lasts until the first block that all of its ways reach. */
#include "tile/ttir/import.h"

#define EXIT SIZE_MAX

enum {
    MOST_JUMPS = 4096, /* in a row */
    MOST_IMPORTED = 1 << 18
};

struct flow {
    const struct ttir_region *region;
    size_t *joins;   /* for each block, the first other that all ways from it reach */
    size_t *heights; /* more than those of its successors; 0 until it is known */
};

static const struct ttir_op *terminator(const struct ttir_block *block) {
    static const char *const names[] = {
        "cf.br",         "cf.cond_br",       "tt.return",      "scf.yield",
        "scf.condition", "tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return"};
    for (size_t i = 0; block->n_ops && i < COUNT_OF(names); i++)
        if (slice_is(block->ops[block->n_ops - 1].name, names[i]))
            return &block->ops[block->n_ops - 1];
    return NULL; /* the usual form leaves an empty yield out */
}

static size_t successor(struct tile_program *program, const struct flow *flow,
                        const struct ttir_op *jump, size_t index) {
    struct slice label = jump->successors[index];
    for (size_t n = 0; n < flow->region->n_blocks; n++) {
        struct slice other = flow->region->blocks[n].label;
        if (other.size == label.size && memcmp(other.data, label.data, label.size) == 0)
            return n;
    }
    program->reading = jump->place;
    tile_malformed(program, "there is no block ^%.*s", SLICE(label));
}

static size_t height(const struct flow *flow, size_t block) {
    return block == EXIT ? 0 : flow->heights[block];
}

static void find_joins(struct tile_program *program, struct flow *flow, size_t block,
                       size_t depth) {
    const struct ttir_op *jump = terminator(&flow->region->blocks[block]);
    size_t join = EXIT, highest = 0;
    if (jump && depth > MOST_JUMPS)
        tile_fail(program, jump->place, ISOTILE_ERR_UNSUPPORTED,
                  "jumps form a loop, or more than %d follow one another", MOST_JUMPS);
    if (jump && depth > flow->region->n_blocks)
        tile_fail(program, jump->place, ISOTILE_ERR_UNSUPPORTED,
                  "jumps that form a loop are not supported");
    for (size_t i = 0; jump && i < jump->n_successors; i++) {
        size_t next = successor(program, flow, jump, i);
        if (!flow->heights[next])
            find_joins(program, flow, next, depth + 1);
        highest = max_size(highest, flow->heights[next]);
        for (join = i ? join : next; join != next;) {
            size_t *higher = height(flow, join) > height(flow, next) ? &join : &next;
            *higher = flow->joins[*higher];
        }
    }
    flow->joins[block] = join;
    flow->heights[block] = highest + 1;
}

/* The two ways of a choice. */
typedef struct values way_fn(struct scope scope, size_t way, void *context);

static struct values choose(struct scope *scope, struct tile_value *condition, way_fn *build_way,
                            void *context) {
    struct tile_program *program = scope->b.program;
    struct tile_location place = program->reading;
    struct tile_op *op = tile_new_op(&scope->b, TILE_IF, 1, &condition);
    struct values ways[2];
    op->parent = scope->b.block; /* for lookups from within */
    for (size_t way = 0; way < 2; way++) {
        struct scope inner = *scope;
        inner.b = scope->speculates ? scope->b : tile_add_block(&scope->b, op);
        ways[way] = build_way(inner, way, context);
        if (!scope->speculates)
            tile_yield(&inner.b, ways[way].count, ways[way].items);
    }
    program->reading = place;
    if (ways[0].count != ways[1].count)
        tile_malformed(program, "one way yields %zu values, and the other %zu", ways[0].count,
                       ways[1].count);
    for (size_t n = 0; n < ways[0].count; n++)
        ways[0].items[n] = scope->speculates ? tile_select(&scope->b, condition, ways[0].items[n],
                                                           ways[1].items[n])
                                             : tile_add_result(program, op, ways[0].items[n]->type);
    if (!scope->speculates)
        tile_insert(&scope->b, op);
    return ways[0];
}

static struct values follow(struct scope scope, const struct flow *flow, size_t block,
                            struct values arguments, size_t stop);

struct fork {
    const struct flow *flow;
    size_t targets[2], join;
    struct values arguments[2];
};

static struct values follow_way(struct scope scope, size_t way, void *context) {
    const struct fork *fork = context;
    return follow(scope, fork->flow, fork->targets[way], fork->arguments[way], fork->join);
}

/* Returns the arguments with which `stop` is reached. */
static struct values follow(struct scope scope, const struct flow *flow, size_t block,
                            struct values arguments, size_t stop) {
    struct tile_program *program = scope.b.program;
    if (++scope.depth > TILE_MAX_DEPTH)
        tile_fail(program, scope.b.location, ISOTILE_ERR_UNSUPPORTED,
                  "calls, returns and blocks nest more than %d deep; a function cannot call itself",
                  TILE_MAX_DEPTH);
    for (; block != stop && block != EXIT; block = flow->joins[block]) {
        const struct ttir_block *text = &flow->region->blocks[block];
        const struct ttir_op *jump = terminator(text);
        if ((scope.module->n_imported += text->n_ops) > MOST_IMPORTED)
            tile_fail(program, scope.b.location, ISOTILE_ERR_UNSUPPORTED,
                      "with its calls written out, the kernel has more than %d operations",
                      MOST_IMPORTED);
        import_bind(&scope, text, arguments);
        for (size_t n = 0; n + (jump != NULL) < text->n_ops; n++)
            import_op(&scope, &text->ops[n]);
        arguments = (struct values){0};
        program->reading = jump ? jump->place : program->reading;
        for (size_t n = 0; jump && n < jump->n_operands; n++) {
            struct tile_value *value = import_lookup(&scope, jump->operands[n]);
            *TILE_APPEND(program, arguments.items, arguments.count) = value;
        }
        if (!jump || jump->n_successors < 2)
            continue;
        struct fork fork = {flow,
                            {successor(program, flow, jump, 0), successor(program, flow, jump, 1)},
                            flow->joins[block]};
        size_t n_first = flow->region->blocks[fork.targets[0]].n_arguments;
        if (jump->n_successors > 2 || arguments.count <= n_first)
            tile_malformed(program, "%.*s has the wrong operands", SLICE(jump->name));
        fork.arguments[0] = (struct values){arguments.items + 1, n_first};
        fork.arguments[1] =
            (struct values){arguments.items + 1 + n_first, arguments.count - 1 - n_first};
        arguments = choose(&scope, arguments.items[0], follow_way, &fork);
    }
    return arguments;
}

struct values import_region(struct scope scope, const struct ttir_region *region,
                            struct values arguments) {
    struct tile_program *program = scope.b.program;
    struct flow flow = {region, TILE_NEW(program, size_t, region->n_blocks),
                        TILE_NEW(program, size_t, region->n_blocks)};
    find_joins(program, &flow, 0, 0);
    return follow(scope, &flow, 0, arguments, EXIT);
}

static struct values import_way(struct scope scope, size_t way, void *context) {
    struct import *i = context;
    if (way == 1 && i->op->n_regions < 2)
        return (struct values){0};
    return import_region(scope, import_own_region(i, way), (struct values){0});
}

static void import_if(struct import *i) {
    i->out = choose(i->scope, i->in[0], import_way, i);
}

static void import_call(struct import *i) {
    const char *name = ttir_string(i->program, i->op, "callee");
    struct scope callee = *i->scope;
    callee.names = &(struct tile_map){0};
    i->out = import_region(callee, import_find_function(i->scope, name)->regions,
                           (struct values){i->in, i->n_in});
}

static void import_for(struct import *i) {
    struct scope inner = *i->scope;
    struct tile_value *range[FOR_CARRIED];
    enum tile_element counter = i->in[FOR_FIRST]->type.element;
    bool is_unsigned = ttir_is_set(i->op, "unsignedCmp") || ttir_is_set(i->op, "unsigned");
    for (size_t n = 0; n < FOR_CARRIED; n++)
        range[n] = is_unsigned ? tile_cast(i->b, TILE_UCONVERT, i->in[n], TILE_I64) : i->in[n];
    struct tile_op *op =
        tile_new_for(i->b, range, i->n_in - FOR_CARRIED, i->in + FOR_CARRIED, &inner.b);
    struct values arguments = {.count = inner.b.block->n_arguments};
    arguments.items = memcpy(TILE_NEW(i->program, struct tile_value *, arguments.count),
                             inner.b.block->arguments, arguments.count * sizeof *arguments.items);
    arguments.items[0] = tile_cast(&inner.b, TILE_CONVERT, arguments.items[0], counter);
    op->parent = i->b->block;
    struct values yielded = import_region(inner, import_own_region(i, 0), arguments);
    tile_yield(&inner.b, yielded.count, yielded.items);
    tile_insert(i->b, op);
    i->out = (struct values){op->results, op->n_results};
}

static void import_while(struct import *i) {
    struct tile_op *op = tile_new_op(i->b, TILE_WHILE, i->n_in, i->in);
    struct values passed = {i->in, i->n_in};
    op->parent = i->b->block;
    for (size_t part = 0; part < 2; part++) {
        struct scope inner = *i->scope;
        inner.b = tile_add_block(i->b, op);
        for (size_t n = part; n < passed.count; n++) { /* after the condition */
            tile_add_argument(i->program, inner.b.block, passed.items[n]->type);
            if (part == 1)
                import_give(i, tile_add_result(i->program, op, passed.items[n]->type));
        }
        passed =
            import_region(inner, import_own_region(i, part),
                          (struct values){inner.b.block->arguments, inner.b.block->n_arguments});
        tile_yield(&inner.b, passed.count, passed.items);
    }
    tile_insert(i->b, op);
}

const struct import_rule branch_rules[] = {
    {"scf.if", import_if, 1, 1},
    {"tt.call", import_call, 0, ANY_NUMBER},
    {0},
};

const struct import_rule loop_rules[] = {
    {"scf.for", import_for, FOR_CARRIED, ANY_NUMBER},
    {"scf.while", import_while, 0, ANY_NUMBER},
    {0},
};
