#include "tile/ttir/syntax.h"

struct parser {
    struct scanner *s;
    struct tile_program *program;
    size_t depth;
};

#define ADD(p, owner, list) (*TILE_APPEND((p)->program, (owner)->list, (owner)->n_##list))

static struct slice value_name(struct parser *p) {
    scanner_expect(p->s, "%");
    return scanner_atom(p->s);
}

static struct slice location(struct parser *p) {
    if (scanner_ends_line(p->s) || !scanner_take(p->s, "loc("))
        return (struct slice){0};
    struct slice text = scanner_item(p->s);
    scanner_expect(p->s, ")");
    return text;
}

/* With its quotes. */
static struct slice quoted(struct parser *p) {
    const char *first = (scanner_peek(p->s), p->s->at);
    scanner_string(p->s);
    return (struct slice){first, (size_t)(p->s->at - first)};
}

static struct slice word_or_string(struct parser *p) {
    return scanner_sees(p->s, "\"") ? quoted(p) : scanner_atom(p->s);
}

/* Whether a list has another item. Takes the comma before it, or the list's end. */
static bool has_item(struct parser *p, size_t index, const char *closer) {
    if (scanner_take(p->s, closer))
        return false;
    if (index > 0 && !scanner_take(p->s, ","))
        scanner_expect(p->s, closer);
    return true;
}

static void attributes(struct parser *p, struct ttir_op *op) {
    scanner_expect(p->s, "{");
    for (size_t i = 0; has_item(p, i, "}"); i++) {
        struct ttir_attribute attribute = {word_or_string(p)};
        if (scanner_take(p->s, "="))
            attribute.value = scanner_item(p->s);
        ADD(p, op, attributes) = attribute;
    }
}

static void arguments(struct parser *p, struct ttir_block *block) {
    for (size_t i = 0; has_item(p, i, ")"); i++) {
        struct ttir_argument argument = {value_name(p)};
        scanner_expect(p->s, ":");
        argument.type = scanner_atom(p->s);
        if (scanner_sees(p->s, "{"))
            attributes(p, &(struct ttir_op){0});
        argument.location = location(p);
        ADD(p, block, arguments) = argument;
    }
}

static struct ttir_op operation(struct parser *p);

/* `block` has the arguments that the usual form writes before the region. */
static void region(struct parser *p, struct ttir_op *op, struct ttir_block block) {
    struct ttir_region made = {0};
    if (++p->depth > TILE_MAX_DEPTH)
        tile_malformed(p->program, "regions are nested too deeply: the most is %d", TILE_MAX_DEPTH);
    scanner_expect(p->s, "{");
    while (!scanner_take(p->s, "}")) {
        if (!scanner_take(p->s, "^")) {
            struct ttir_op inner = operation(p);
            ADD(p, &block, ops) = inner;
            continue;
        }
        if (block.n_ops || block.label.size)
            ADD(p, &made, blocks) = block;
        block = (struct ttir_block){scanner_atom(p->s)};
        if (scanner_take(p->s, "("))
            arguments(p, &block);
        scanner_expect(p->s, ":");
    }
    ADD(p, &made, blocks) = block;
    ADD(p, op, regions) = made;
    p->depth--;
}

static void types(struct parser *p, struct ttir_op *op) {
    bool is_list = scanner_take(p->s, "(");
    for (size_t i = 0; is_list ? has_item(p, i, ")") : i == 0; i++)
        ADD(p, op, types) = scanner_atom(p->s);
}

static void generic_form(struct parser *p, struct ttir_op *op) {
    struct slice name = quoted(p);
    op->name = (struct slice){name.data + 1, name.size - 2};
    op->is_generic = true;
    scanner_expect(p->s, "(");
    for (size_t i = 0; has_item(p, i, ")"); i++)
        ADD(p, op, operands) = value_name(p);
    for (size_t i = 0; (i > 0 || scanner_take(p->s, "[")) && has_item(p, i, "]"); i++) {
        scanner_expect(p->s, "^");
        ADD(p, op, successors) = scanner_atom(p->s);
    }
    if (scanner_take(p->s, "<")) {
        attributes(p, op);
        scanner_expect(p->s, ">");
    }
    for (size_t i = 0; (i > 0 || scanner_take(p->s, "(")) && has_item(p, i, ")"); i++)
        region(p, op, (struct ttir_block){0});
    if (scanner_sees(p->s, "{"))
        attributes(p, op);
    scanner_expect(p->s, ":");
    types(p, op);
    scanner_expect(p->s, "->");
    types(p, op);
    op->location = location(p);
}

struct line {
    struct ttir_block entry;
    bool awaits_region, is_in_types;
};

static void word(struct parser *p, struct ttir_op *op, struct line *line) {
    struct ttir_attribute attribute = {scanner_atom(p->s), .n_operands_before = op->n_operands};
    if (slice_is(attribute.key, "attributes")) {
        attributes(p, op);
    } else if (slice_is(attribute.key, "else") || slice_is(attribute.key, "do")) {
        line->awaits_region = true;
    } else if (line->is_in_types) {
        if (!slice_is(attribute.key, "to"))
            ADD(p, op, types) = attribute.key;
    } else {
        if (!scanner_ends_line(p->s) && scanner_take(p->s, "="))
            attribute.value = scanner_atom(p->s);
        ADD(p, op, attributes) = attribute;
    }
}

static void symbol(struct parser *p, struct ttir_op *op, struct line *line) {
    const char *key = line->awaits_region ? "sym_name" : "callee";
    ADD(p, op, attributes) = (struct ttir_attribute){{key, strlen(key)}, word_or_string(p)};
    if (line->awaits_region && scanner_take(p->s, "("))
        arguments(p, &line->entry);
}

/* Each operation has a syntax of its own, but all are a line of the same few parts, and only their
 * order within each kind matters. */
static void usual_form(struct parser *p, struct ttir_op *op) {
    static const char *const with_regions[] = {"module",  "builtin.module", "tt.func",
                                               "scf.for", "scf.if",         "scf.while"};
    struct scanner *s = p->s;
    struct line line = {0};
    op->name = scanner_word(s);
    if (op->name.size == 0)
        scanner_fail(s, "an operation");
    for (size_t i = 0; i < COUNT_OF(with_regions); i++)
        line.awaits_region |= slice_is(op->name, with_regions[i]);
    while ((line.awaits_region || !scanner_ends_line(s)) && !scanner_sees(s, "}")) {
        char next = scanner_peek(s);
        if (next == '%') {
            struct slice name = value_name(p);
            if (line.awaits_region && scanner_take(s, "="))
                ADD(p, &line.entry, arguments) = (struct ttir_argument){name};
            else
                ADD(p, op, operands) = name;
        } else if (next == '{' && line.awaits_region) {
            region(p, op, line.entry);
            line = (struct line){0};
        } else if (next == '{') {
            attributes(p, op);
        } else if (next == '"') {
            ADD(p, op, attributes) = (struct ttir_attribute){.value = quoted(p)};
        } else if (scanner_take(s, "^")) {
            ADD(p, op, successors) = scanner_atom(s);
        } else if (scanner_take(s, "@")) {
            symbol(p, op, &line);
        } else if (scanner_sees(s, "loc(") && !line.awaits_region) {
            op->location = location(p);
        } else if (scanner_take(s, ":") || scanner_take(s, "->")) {
            line.is_in_types = true;
        } else if (next && strchr("()[],*", next)) {
            s->at++;
        } else {
            word(p, op, &line);
        }
    }
}

static struct ttir_op operation(struct parser *p) {
    struct ttir_op op = {.place = (scanner_peek(p->s), p->program->reading)};
    for (size_t i = 0; (i > 0 || scanner_sees(p->s, "%")) && has_item(p, i, "="); i++) {
        struct ttir_result result = {value_name(p), 1};
        if (scanner_take(p->s, ":"))
            result.count = (uint32_t)scanner_integer(p->s);
        ADD(p, &op, results) = result;
    }
    if (scanner_sees(p->s, "\""))
        generic_form(p, &op);
    else
        usual_form(p, &op);
    return op;
}

struct ttir_module *ttir_parse(struct scanner *s) {
    struct parser p = {s, s->program};
    struct ttir_module *module = TILE_NEW(p.program, struct ttir_module, 1);
    if (scanner_sees(s, "ML\xefR"))
        tile_malformed(p.program, "this is MLIR bytecode; save the module as text");
    while (scanner_peek(s)) {
        if (!scanner_take(s, "#")) {
            struct ttir_op op = operation(&p);
            ADD(&p, &module->top, ops) = op;
            continue;
        }
        struct slice name = scanner_word(s);
        scanner_expect(s, "=");
        if (!scanner_sees(s, "loc("))
            tile_fail(p.program, p.program->reading, ISOTILE_ERR_UNSUPPORTED,
                      "#%.*s is no location; if this is TTGIR, give the .ttir file instead",
                      SLICE(name));
        struct ttir_alias *alias = TILE_NEW(p.program, struct ttir_alias, 1);
        alias->text = location(&p);
        *tile_map_slot(p.program, &module->aliases, name.data, name.size) = alias;
    }
    return module;
}
