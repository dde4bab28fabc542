/* One element of a tile, by its row-major number. Within an instruction no tile is stored: each
 * element is computed where it is needed, from the windows and from GM. */
#include "tile/ascend_c/emitter.h"

#include <inttypes.h>

static const char *in_ub(struct emitter *e, const struct place *place, const char *index,
                         const char **at) {
    const struct tile_shape *shape = place->type.shape;
    const char *first = asc_pass_place(e, place);
    *at = asc_position(e, index, shape->rank, shape->dims, place->strides);
    return e->is_950 || place->space == TILE_GM ? asc_sum(e, first, *at)
                                                : asc_tensor_of(e, first, at);
}

static const char *read_gm(struct emitter *e, enum tile_element element, const char *address) {
    return asc_text(e, "gm_read<%s>(%s)", asc_stored_type(e, element), asc_bare(e, address));
}

static void write_gm(struct emitter *e, enum tile_element element, const char *address,
                     const char *value) {
    asc_line(e, "gm_write<%s>(%s, %s);", asc_stored_type(e, element), asc_bare(e, address),
             asc_bare(e, value));
}

const char *asc_read(struct emitter *e, const struct place *place, const char *index) {
    const char *at, *where = in_ub(e, place, index, &at);
    enum tile_element element = place->type.element;
    return asc_define(e, element,
                      place->space == TILE_GM
                          ? read_gm(e, element, asc_text(e, "uint64_t(%s)", where))
                      : e->is_950 ? asc_text(e, "UB_AT(%s)", where)
                                  : asc_text(e, "%s.GetValue(%s)", where, at));
}

void asc_write(struct emitter *e, const struct place *place, const char *index, const char *value) {
    const char *at, *where = in_ub(e, place, index, &at);
    if (place->space == TILE_GM)
        write_gm(e, place->type.element, asc_text(e, "uint64_t(%s)", where), value);
    else if (e->is_950)
        asc_line(e, "UB_AT(%s) = %s;", where, asc_bare(e, value));
    else
        asc_line(e, "%s.SetValue(%s, %s);", where, at, asc_bare(e, value));
}

static const char *operand(struct scope *s, const struct tile_op *op, size_t i, const char *index) {
    return asc_element(s, op->operands[i], index);
}

static enum tile_element accessed_element(struct emitter *e, const struct tile_op *op) {
    enum tile_element element = op->operands[ACCESS_VALUE]->type.element;
    if (element == TILE_I1)
        asc_refuse(e, op, "GM holds no i1");
    return element;
}

static const char *load(struct scope *s, const struct tile_op *op, const char *index) {
    struct emitter *e = s->e;
    enum tile_element element = accessed_element(e, op);
    const char *value = read_gm(e, element, operand(s, op, ACCESS_POINTER, index));
    if (tile_equals(op->operands[ACCESS_MASK], -1))
        return value;
    const char *mask = operand(s, op, ACCESS_MASK, index);
    return asc_text(e, "%s ? %s : %s", mask, value, operand(s, op, ACCESS_VALUE, index));
}

void asc_store(struct scope *s, const struct tile_op *store, const char *index) {
    struct emitter *e = s->e;
    bool is_masked = !tile_equals(store->operands[ACCESS_MASK], -1);
    if (is_masked)
        asc_line(e, "if (%s) {", asc_bare(e, operand(s, store, ACCESS_MASK, index)));
    struct scope inner = asc_inner_scope(s);
    const char *address = operand(is_masked ? &inner : s, store, ACCESS_POINTER, index);
    write_gm(e, accessed_element(e, store), address,
             operand(is_masked ? &inner : s, store, ACCESS_VALUE, index));
    if (is_masked)
        asc_line(e, "}");
}

/* On A2 and A3 only a copy is atomic, and that gives nothing back. */
static const char *atomic(struct scope *s, const struct tile_op *op, const char *index) {
    struct emitter *e = s->e;
    enum tile_element element = accessed_element(e, op);
    int64_t kind = op->attributes[0];
    bool is_unsigned = kind == TILE_UMIN || kind == TILE_UMAX;
    bool is_known =
        e->is_950 ? (kind == TILE_ADD || kind == TILE_MIN || kind == TILE_MAX || is_unsigned) &&
                        (element == TILE_I32 || element == TILE_I64 || element >= TILE_F16)
                  : kind == TILE_ADD && element != TILE_I64 && element != TILE_PTR;
    if (!is_known || e->is_on_cube)
        asc_refuse(e, op, "no call for an atomic %s of %s is known on this core",
                   tile_attribute_name(TILE_ATOMIC, 0, kind), tile_elements[element].name);
    if (!e->is_950 && op->pipe != PIPE_MTE3 && (op->targets || e->uses[op->results[0]->id].count))
        asc_refuse(e, op, "no atomic that gives the old value is known on this chip");
    const char *type = is_unsigned ? asc_value_type(e, element) : asc_stored_type(e, element);
    const char *address = asc_bare(e, operand(s, op, ACCESS_POINTER, index));
    const char *mask = operand(s, op, ACCESS_MASK, index), *zero = asc_literal(e, element, 0);
    const char *value = asc_bare(e, operand(s, op, ACCESS_VALUE, index));
    if (e->is_950)
        return asc_text(e, "%s ? asc_atomic_%s((__gm__ %s *)(%s), %s(%s)) : %s", mask,
                        tile_opcodes[kind].name + is_unsigned, type, address, type, value, zero);
    asc_line(e, "if (%s)", asc_bare(e, mask));
    asc_line(e, "    gm_add<%s>(%s, %s, %s);", type, address, value, asc_cell(e, element).first);
    return zero;
}

static const char *laid_out(struct scope *s, const struct tile_op *op, const char *index) {
    struct emitter *e = s->e;
    const struct tile_shape *shape = op->results[0]->type.shape;
    const char *at =
        asc_sum(e, asc_position(e, index, shape->rank, shape->dims, op->attributes + 1),
                asc_text(e, "%" PRId64, op->attributes[0]));
    if (op->n_operands < 2)
        return at;
    return asc_text(e, "(%s + %s) %% %zu", at, operand(s, op, 1, "0"),
                    op->operands[0]->type.shape->count);
}

static const char **remembered(struct scope *s, const void *subject, const char *index) {
    const char *key = asc_text(s->e, "%p %s", subject, index);
    return (const char **)tile_map_slot(s->e->program, &s->known, key, strlen(key));
}

/* An index is always a name or a number. */
static const char *as_index(struct scope *s, const char *expression) {
    const char **name = remembered(s, NULL, expression);
    if (!*name)
        *name = strchr(expression, ' ') ? asc_define(s->e, TILE_I32, expression) : expression;
    return *name;
}

static const char *reduced(struct scope *s, const struct tile_value *value, const char *index) {
    const struct tile_op *op = value->op;
    const char **results = asc_reduce(s, op, index);
    for (size_t i = 0; i < op->n_results; i++)
        *remembered(s, op->results[i], index) = results[i];
    return *remembered(s, value, index);
}

static const char *make_element(struct scope *s, const struct tile_value *value,
                                const char *index) {
    struct emitter *e = s->e;
    const struct tile_op *op = value->op;
    enum tile_element element = value->type.element;
    const char *in[3] = {0};
    switch (op->opcode) {
    case TILE_COPY:
    case TILE_VLOAD:
        return operand(s, op, 0, index);
    case TILE_VIEW:
        return operand(s, op, 0, as_index(s, laid_out(s, op, index)));
    case TILE_TAKE:
        return operand(
            s, op, 0,
            as_index(s, asc_text(e, "uint32_t(%s) %% %zu",
                                 asc_signed(e, op->operands[1], operand(s, op, 1, index)),
                                 op->operands[0]->type.shape->count)));
    case TILE_IOTA:
        return asc_text(e, "uint32_t(%s)", laid_out(s, op, index));
    case TILE_LOAD:
        return asc_define(e, element, load(s, op, index));
    case TILE_ATOMIC:
        return asc_define(e, element, atomic(s, op, index));
    case TILE_REDUCE:
        return reduced(s, value, index);
    default:
        if (!tile_is_elementwise(op))
            asc_refuse(e, op, "it has no form as a part of this instruction");
        for (size_t i = 0; i < op->n_operands; i++)
            in[i] = operand(s, op, i, index);
        const char *expression = asc_compute(e, op, in);
        bool is_short = e->uses[value->id].count <= 1 && strlen(expression) <= 32;
        return is_short ? expression : asc_define(e, element, expression);
    }
}

static bool is_within(const struct tile_value *value, const struct tile_op *instruction) {
    const struct tile_op *op = value->op ? value->op : value->block->owner;
    while (op && op != instruction)
        op = op->parent->owner;
    return op;
}

const char *asc_element(struct scope *s, const struct tile_value *value, const char *index) {
    struct emitter *e = s->e;
    bool is_inner = is_within(value, s->instruction) && value != s->staged;
    if (tile_defined_by(value, TILE_CONSTANT) || (tile_is_scalar(value) && !is_inner))
        return asc_scalar(e, value);
    if (!value->op) /* an argument of a fold's block */
        return e->texts[value->id];
    index = value->type.shape->count == 1 ? "0" : index;
    const char *text = *remembered(s, value, index);
    if (!text && is_inner) {
        text = make_element(s, value, index);
    } else if (!text) {
        struct place place = value == s->staged ? s->stage : asc_place(e, value);
        text = asc_read(e, &place, index);
    }
    return *remembered(s, value, index) = text;
}
