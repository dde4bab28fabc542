/* Finds each operation's rule, and keeps the names of values. */
#include "tile/ttir/import.h"

#include "tile/ir/walk.h"

#include <stdio.h>

void import_give(struct import *i, struct tile_value *result) {
    *TILE_APPEND(i->program, i->out.items, i->out.count) = result;
}

struct tile_type import_last_type(struct import *i) {
    if (i->op->n_types == 0)
        tile_malformed(i->program, "%.*s lacks its type", SLICE(i->op->name));
    return ttir_type(i->program, i->op->types[i->op->n_types - 1], NULL);
}

size_t import_axis(struct import *i) {
    uint64_t axis = (uint64_t)ttir_integer(i->program, i->op, "axis");
    if (axis >= i->in[0]->type.shape->rank)
        tile_malformed(i->program, "the operand of %.*s has no such axis", SLICE(i->op->name));
    return axis;
}

void import_refuse(struct import *i, const char *what) {
    tile_fail(i->program, i->b->location, ISOTILE_ERR_UNSUPPORTED, "%.*s %s%sis not supported",
              SLICE(i->op->name), what, what[0] ? " " : "");
}

const struct ttir_region *import_own_region(struct import *i, size_t index) {
    if (index >= i->op->n_regions)
        tile_malformed(i->program, "%.*s lacks a region", SLICE(i->op->name));
    return &i->op->regions[index];
}

static void **name_slot(struct scope *scope, struct slice name) {
    if (name.size > 2 && memcmp(name.data + name.size - 2, "#0", 2) == 0)
        name.size -= 2;
    return tile_map_slot(scope->b.program, scope->names, name.data, name.size);
}

struct tile_value *import_lookup(struct scope *scope, struct slice name) {
    struct tile_value *value = *name_slot(scope, name);
    const struct tile_block *block = scope->b.block;
    while (value && block && block != tile_home(value))
        block = block->owner ? block->owner->parent : NULL;
    if (!value || !block)
        tile_malformed(scope->b.program, "%%%.*s is not defined here", SLICE(name));
    return value;
}

static void check_type(struct scope *scope, const struct tile_value *value, struct slice declared) {
    struct tile_type type = ttir_type(scope->b.program, declared, NULL);
    if (type.element != value->type.element ||
        (type.shape != value->type.shape && !scope->speculates))
        tile_malformed(scope->b.program, "a value is said to be %.*s, but has another type",
                       SLICE(declared));
}

void import_bind(struct scope *scope, const struct ttir_block *block, struct values arguments) {
    if (block->n_arguments != arguments.count)
        tile_malformed(scope->b.program, "a block with %zu arguments gets %zu", block->n_arguments,
                       arguments.count);
    for (size_t a = 0; a < arguments.count; a++) {
        if (block->arguments[a].type.size)
            check_type(scope, arguments.items[a], block->arguments[a].type);
        *name_slot(scope, block->arguments[a].name) = arguments.items[a];
    }
}

static const struct import_rule *find_rule(struct import *i) {
    static const struct import_rule *const tables[] = {arithmetic_rules, branch_rules, loop_rules,
                                                       shape_rules, memory_rules};
    for (size_t t = 0; t < COUNT_OF(tables); t++) {
        for (const struct import_rule *rule = tables[t]; rule->name; rule++) {
            if (!slice_is(i->op->name, rule->name))
                continue;
            if (t >= 2 && i->scope->speculates)
                import_refuse(i, "in a combiner or a mapped function");
            return rule;
        }
    }
    import_refuse(i, "");
}

static void bind_results(struct import *i) {
    const struct ttir_op *op = i->op;
    size_t n = 0;
    for (size_t r = 0; r < op->n_results; r++)
        n += op->results[r].count;
    if ((n != i->out.count && n > 0) || (op->is_generic && op->n_types != i->n_in + i->out.count))
        tile_malformed(i->program, "%.*s has %zu operands and %zu results here", SLICE(op->name),
                       i->n_in, i->out.count);
    for (size_t t = 0; op->is_generic && t < op->n_types; t++)
        check_type(i->scope, t < i->n_in ? i->in[t] : i->out.items[t - i->n_in], op->types[t]);
    if (!op->is_generic && op->n_types == 1 && i->rule->operand_kind)
        check_type(i->scope, i->in[0], op->types[0]);
    n = 0;
    for (size_t r = 0; r < op->n_results; r++) {
        struct slice name = op->results[r].name;
        char *numbered = memcpy(TILE_NEW(i->program, char, name.size + 24), name.data, name.size);
        for (size_t part = 0; part < op->results[r].count; part++) {
            size_t size = name.size + (size_t)snprintf(numbered + name.size, 24, "#%zu", part);
            *name_slot(i->scope, (struct slice){numbered, size}) = i->out.items[n++];
        }
    }
}

void import_op(struct scope *scope, const struct ttir_op *op) {
    struct tile_program *program = scope->b.program;
    program->reading = op->place;
    struct tile_location location = ttir_location(program, scope->module, op->location);
    scope->b.location = location.file ? location : op->place;
    struct import i = {scope, &scope->b, program, op, .n_in = op->n_operands};
    i.rule = find_rule(&i);
    if (i.n_in < i.rule->fewest || (i.n_in > i.rule->most && i.rule->most != ANY_NUMBER))
        tile_malformed(program, "%s cannot have %zu operands", i.rule->name, i.n_in);
    i.in = TILE_NEW(program, struct tile_value *, i.n_in);
    for (size_t n = 0; n < i.n_in; n++)
        i.in[n] = import_lookup(scope, op->operands[n]);
    if (i.rule->operand_kind &&
        !(i.rule->operand_kind == TILE_ON_FLOATS ? tile_is_float
                                                 : tile_is_integer)(i.in[0]->type.element))
        tile_malformed(program, "%s does not work on %s", i.rule->name,
                       tile_elements[i.in[0]->type.element].name);
    i.rule->import(&i);
    program->reading = op->place;
    bind_results(&i);
}

/* With a NULL name, the first function that is not private. */
static const struct ttir_op *find_function(struct tile_program *program,
                                           const struct ttir_block *block, const char *name) {
    for (const struct ttir_op *op = block->ops; op && op < block->ops + block->n_ops; op++) {
        const struct ttir_op *found = NULL;
        const struct ttir_attribute *visibility = ttir_find(op, "sym_visibility");
        bool is_private =
            visibility ? slice_is(visibility->value, "\"private\"") : ttir_is_set(op, "private");
        if (op->n_regions == 1 && !slice_is(op->name, "tt.func"))
            found = find_function(program, op->regions->blocks, name);
        else if (op->n_regions == 1 &&
                 (name ? !strcmp(ttir_string(program, op, "sym_name"), name) : !is_private))
            found = op;
        if (found)
            return found;
    }
    return NULL;
}

const struct ttir_op *import_find_function(struct scope *scope, const char *name) {
    const struct ttir_op *function = find_function(scope->b.program, &scope->module->top, name);
    if (!function && name)
        tile_malformed(scope->b.program, "there is no function @%s", name);
    if (!function)
        tile_malformed(scope->b.program, "there is no public tt.func; this is not a kernel's TTIR");
    return function;
}

void ttir_import(struct scanner *s) {
    struct tile_program *program = s->program;
    program->body = TILE_NEW(program, struct tile_block, 1);
    struct scope scope = {{program, program->body}, ttir_parse(s), &(struct tile_map){0}};
    const struct ttir_op *kernel = import_find_function(&scope, NULL);
    const struct ttir_block *entry = kernel->regions->blocks;
    program->reading = kernel->place;
    program->name = ttir_string(program, kernel, "sym_name");
    for (size_t a = 0; a < entry->n_arguments; a++) {
        const struct ttir_argument *given = &entry->arguments[a];
        const char *name = ttir_location_name(program, scope.module, given->location);
        tile_add_argument(program, program->body, ttir_type(program, given->type, NULL))->name =
            name ? name : tile_copy_text(program, given->name.data, given->name.size);
    }
    import_region(scope, kernel->regions,
                  (struct values){program->body->arguments, entry->n_arguments});
    tile_yield(&scope.b, 0, NULL);
    program->reading = kernel->place;
    tile_sweep(program);
}
