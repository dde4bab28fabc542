/* The frame of the source, and its scalars and control flow. */
#include "tile/cpu/emit.h"

#include "base/embedded.h"

#include <inttypes.h>
#include <stdarg.h>

const char *text(struct emitter *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *made = tile_format(e->program, format, arguments);
    va_end(arguments);
    return made;
}

void put(struct emitter *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = tile_format(e->program, format, arguments);
    va_end(arguments);
    e->depth -= line[0] == '}';
    buf_printf(&e->source->body, "%*s%s\n", 2 * e->depth, "", line);
    e->depth += str_ends_with(line, "{");
}

size_t add_site(struct emitter *e, const struct tile_op *op) {
    *TILE_APPEND(e->program, e->source->sites, e->source->n_sites) =
        (struct tile_site){op, op->opcode == TILE_MATH ? tile_find_function(op->text) : NULL};
    return e->source->n_sites - 1;
}

static const char *from_bits(struct emitter *e, const struct tile_value *value, const char *bits) {
    const char *integer = tile_elements[tile_bits_element(value->type.element)].name;
    return text(e, "load_%s_1((char *)&(%s_1){%s})", type_of(value), integer, bits);
}

static const char *literal(struct emitter *e, const struct tile_op *op) {
    int64_t bits = op->attributes[0];
    const char *number = bits == (int32_t)bits ? text(e, "%" PRId64, bits)
                                               : text(e, "0x%" PRIx64 "u", (uint64_t)bits);
    return op->results[0]->type.element >= TILE_F32 ? from_bits(e, op->results[0], number) : number;
}

const char *expression(struct emitter *e, const struct tile_op *op, size_t n_lanes,
                       const char *const *in) {
    const char *to = op->n_results ? type_of(op->results[0]) : NULL, *list = "";
    if (op->opcode == TILE_CONSTANT)
        return text(e, "splat_%s_%zu(%s)", to, n_lanes, literal(e, op));
    const char *from = type_of(op->operands[op->n_operands - 1]);
    const char *name = tile_opcodes[op->opcode].name;
    for (size_t i = 0; i < op->n_operands; i++)
        list = text(e, "%s%s%s", list, i ? ", " : "", in[i]);
    if (op->opcode == TILE_BITCAST)
        return text(e, "load_%s_%zu((char *)(%s_%zu[]){%s})", to, n_lanes, from, n_lanes, list);
    if (op->opcode == TILE_CONVERT || op->opcode == TILE_UCONVERT)
        return text(e, "%s_%s_%s_%zu(%s)", name, from, to, n_lanes, list);
    if (op->opcode == TILE_LOAD || op->opcode == TILE_STORE)
        name = to ? "gather" : "scatter";
    if (op->opcode == TILE_MATH) {
        const struct tile_function *function = tile_find_function(op->text);
        if (!function->narrow || op->results[0]->type.element != TILE_F32)
            return text(e, "call_%s_%zu(host, %zu, %s, %s)", from, n_lanes, add_site(e, op), in[0],
                        in[op->n_operands - 1]);
        name = function->name;
    }
    return text(e, "%s_%s_%zu(%s)", name, from, n_lanes, list);
}

static const char *combiner_operand(struct emitter *e, const struct tile_block *block,
                                    const struct tile_value *value, size_t n_lanes) {
    return tile_home(value) == block
               ? text(e, "v%zu", value->id)
               : text(e, "splat_%s_%zu(v%zu)", type_of(value), n_lanes, value->id);
}

void emit_combiner(struct emitter *e, const struct tile_op *op, size_t n_lanes,
                   const char *const *left, const char *const *right) {
    const struct tile_block *block = op->blocks[0];
    size_t n = op->n_operands;
    for (size_t i = 0; i < 2 * n; i++)
        put(e, "%s_%zu v%zu = %s;", type_of(block->arguments[i]), n_lanes, block->arguments[i]->id,
            i < n ? left[i] : right[i - n]);
    for (const struct tile_op *inner = block->first; inner != block->last; inner = inner->next) {
        const char *in[3] = {0};
        for (size_t i = 0; i < inner->n_operands; i++)
            in[i] = combiner_operand(e, block, inner->operands[i], n_lanes);
        put(e, "%s_%zu v%zu = %s;", type_of(inner->results[0]), n_lanes, inner->results[0]->id,
            expression(e, inner, n_lanes, in));
    }
    for (size_t i = 0; i < n; i++)
        put(e, "%s = %s;", left[i], combiner_operand(e, block, block->last->operands[i], n_lanes));
}

static void declare(struct emitter *e, struct tile_value *const *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        if (tile_is_scalar(values[i]))
            put(e, "%s_1 v%zu;", type_of(values[i]), values[i]->id);
        else
            declare_tile(e, values[i]);
    }
}

/* All at once. `detours` may be NULL. */
static void assign(struct emitter *e, struct tile_value *const *to, struct tile_value *const *from,
                   struct slot *const *detours, size_t n) {
    if (n == 0)
        return;
    put(e, "{");
    for (size_t i = 0; i < n; i++) {
        if (tile_is_scalar(from[i]))
            put(e, "%s_1 t%zu = v%zu;", type_of(from[i]), i, from[i]->id);
        else if (detours && detours[i])
            put(e, "char *t%zu = __builtin_memcpy(scratch + %zu, v%zu, %zu);", i,
                detours[i]->offset, from[i]->id, tile_bytes(from[i]->type));
        else if (from[i]->note != to[i]->note)
            put(e, "char *t%zu = v%zu;", i, from[i]->id);
    }
    for (size_t i = 0; i < n; i++) {
        if (tile_is_scalar(from[i]))
            put(e, "v%zu = t%zu;", to[i]->id, i);
        else if (from[i]->note != to[i]->note)
            put(e, "__builtin_memcpy(v%zu, t%zu, %zu);", to[i]->id, i, tile_bytes(from[i]->type));
    }
    put(e, "}");
}

static void emit_yield(struct emitter *e, const struct tile_op *yield) {
    size_t skipped;
    struct tile_value *const *targets = yield_targets(yield->parent, &skipped);
    if (yield->n_operands > skipped)
        assign(e, targets, yield->operands + skipped, (struct slot **)yield->note + skipped,
               yield->n_operands - skipped);
    if (skipped)
        put(e, "if (!v%zu) break;", yield->operands[0]->id);
}

/* A loop's results are its variables, and the arguments of its body have their values. */
static void emit_body(struct emitter *e, const struct tile_op *loop) {
    const struct tile_block *body = loop->blocks[loop->n_blocks - 1];
    for (size_t i = 0; i < loop->n_results; i++)
        put(e, "__auto_type v%zu = v%zu;", body->arguments[i + (loop->opcode == TILE_FOR)]->id,
            loop->results[i]->id);
    emit_block(e, body);
    put(e, "}");
}

static void emit_for(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *counter = op->blocks[0]->arguments[0];
    size_t first = op->operands[FOR_FIRST]->id, step = op->operands[FOR_STEP]->id;
    assign(e, op->results, op->operands + FOR_CARRIED, NULL, op->n_results);
    put(e, "%s_1 v%zu = v%zu;", type_of(counter), counter->id, first);
    put(e, "for (uint64_t n = count_turns(v%zu, v%zu, v%zu); n > 0; n--, v%zu += v%zu) {", first,
        op->operands[FOR_END]->id, step, counter->id, step);
    emit_body(e, op);
}

static void emit_while(struct emitter *e, const struct tile_op *op) {
    declare(e, op->blocks[0]->arguments, op->n_operands);
    assign(e, op->blocks[0]->arguments, op->operands, NULL, op->n_operands);
    put(e, "for (;;) {");
    emit_block(e, op->blocks[0]);
    emit_body(e, op);
}

static void emit_dot(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *a = op->operands[0], *start = op->operands[2];
    const struct tile_shape *shape = op->results[0]->type.shape;
    int64_t m = shape->dims[shape->rank - 2], n = shape->dims[shape->rank - 1];
    int64_t k = a->type.shape->dims[shape->rank - 1], size = sizeof(float);
    put(e, "for (int64_t i = 0; i < %" PRId64 "; i++) {", shape->rank == 3 ? shape->dims[0] : 1);
    put(e,
        "host->dot(%" PRId64 ", %" PRId64 ", %" PRId64 ", v%zu + i * %s, %s, v%zu + i * %" PRId64
        ", %s, v%zu + i * %" PRId64 ");",
        m, n, k, a->id, stride_text(e, stride_of(e, a, 0)),
        stride_text(e, stride_of(e, a, shape->rank - 2)), op->operands[1]->id, k * n * size,
        tile_is_scalar(start) ? text(e, "0, v%zu", start->id)
                              : text(e, "v%zu + i * %" PRId64 ", 0", start->id, m * n * size),
        op->results[0]->id, m * n * size);
    put(e, "}");
}

static void emit_scan(struct emitter *e, const struct tile_op *op) {
    const struct tile_shape *shape = op->operands[0]->type.shape;
    size_t n = op->n_operands;
    const char **sums = TILE_NEW(e->program, const char *, 2 * n), **elements = sums + n;
    int64_t length = shape->dims[shape->rank - 1];
    put(e, "for (int64_t row = 0; row < %zu; row += %" PRId64 ") {", shape->count, length);
    put(e, "int64_t i = row;");
    for (size_t v = 0; v < n; v++) {
        const char *type = type_of(op->operands[v]);
        sums[v] = text(e, "sum%zu", v);
        elements[v] =
            text(e, "load_%s_1(v%zu + i * sizeof(%s_1))", type, op->operands[v]->id, type);
        put(e, "%s_1 %s = %s;", type, sums[v], elements[v]);
    }
    put(e, "for (;;) {");
    for (size_t v = 0; v < n; v++)
        put(e, "store_%s_1(v%zu + i * sizeof %s, %s);", type_of(op->results[v]), op->results[v]->id,
            sums[v], sums[v]);
    put(e, "if (++i == row + %" PRId64 ") break;", length);
    emit_combiner(e, op, 1, sums, elements);
    put(e, "}");
    put(e, "}");
}

void emit_execute(struct emitter *e, const struct tile_op *op) {
    const char *list = "", *result = "0";
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct tile_value *value = op->operands[i];
        list = tile_is_scalar(value) ? text(e, "%s&(%s_1){v%zu}, ", list, type_of(value), value->id)
                                     : text(e, "%sv%zu, ", list, value->id);
    }
    if (op->n_results)
        result = text(e, "%sv%zu", tile_is_scalar(op->results[0]) ? "&" : "", op->results[0]->id);
    put(e, "if (!host->execute(host, %zu, (void *[]){%s0}, %s)) return;", add_site(e, op), list,
        result);
}

/* NULL for an operation that is no expression. */
static const char *scalar_expression(struct emitter *e, const struct tile_op *op) {
    const char *in[3] = {0};
    for (size_t i = 0; i < min_size(COUNT_OF(in), op->n_operands); i++)
        in[i] = text(e, "v%zu", op->operands[i]->id);
    if (op->opcode == TILE_LAUNCH)
        return text(e, "host->launch[%" PRId64 "]", op->attributes[0]);
    if (op->opcode == TILE_VIEW && tile_is_scalar(op->operands[0]))
        return in[0];
    if (op->opcode == TILE_VIEW)
        return text(e, "take_%s_1(%s, %" PRId64 " + %s)", type_of(op->results[0]), in[0],
                    op->attributes[0], in[1] ? in[1] : "0");
    bool is_plain = tile_is_elementwise(op) || op->opcode == TILE_CONSTANT ||
                    op->opcode == TILE_LOAD || op->opcode == TILE_STORE;
    return is_plain ? expression(e, op, 1, in) : NULL;
}

static void emit_if(struct emitter *e, const struct tile_op *op) {
    put(e, "if (v%zu) {", op->operands[0]->id);
    emit_block(e, op->blocks[0]);
    put(e, "} else {");
    emit_block(e, op->blocks[1]);
    put(e, "}");
}

void emit_block(struct emitter *e, const struct tile_block *block) {
    static void (*const emitters[TILE_OPCODE_COUNT])(struct emitter *, const struct tile_op *) = {
        [TILE_DOT] = emit_dot,
        [TILE_SCAN] = emit_scan,
        [TILE_LOAD_BLOCK] = emit_load_block,
        [TILE_STORE_BLOCK] = emit_store_block,
        [TILE_IF] = emit_if,
        [TILE_FOR] = emit_for,
        [TILE_WHILE] = emit_while,
        [TILE_GROUP] = emit_group,
        [TILE_YIELD] = emit_yield};
    TILE_EACH_OP (op, block) {
        const char *scalar = scalar_expression(e, op);
        if (scalar && op->n_results) {
            put(e, "%s_1 v%zu = %s;", type_of(op->results[0]), op->results[0]->id, scalar);
        } else if (scalar) {
            put(e, "%s;", scalar);
        } else {
            declare(e, op->results, op->n_results);
            (emitters[op->opcode] ? emitters[op->opcode] : emit_execute)(e, op);
        }
    }
}

extern const struct embedded_file prelude_files[];

static void put_prelude(struct buf *out, size_t widths) {
    buf_append(out, prelude_files[0].bytes, prelude_files[0].n_bytes);
    for (size_t width = 1; width <= widths; width *= 2) {
        if (!(widths & width))
            continue;
        buf_printf(out, "\n#undef LANES\n#define LANES %zu\n", width);
        for (const struct embedded_file *file = prelude_files + 1; file->name; file++)
            buf_append(out, file->bytes, file->n_bytes);
    }
}

void tile_emit(struct tile_program *program, void *context) {
    struct tile_source *source = context;
    struct emitter e = {program, source, .widths = 1};
    source->scratch_bytes = plan_scratch(program);
    put(&e, "void tile_kernel(struct tile_host *host) {");
    put(&e, "char *scratch = __builtin_assume_aligned(host->scratch, %d);", CACHE_LINE);
    for (size_t i = 0; i < program->body->n_arguments; i++) {
        const struct tile_value *parameter = program->body->arguments[i];
        const char *bits = text(&e, "host->arguments[%zu]", i);
        put(&e, "%s_1 v%zu = %s;", type_of(parameter), parameter->id,
            parameter->type.element == TILE_I1 ? text(&e, "-(%s & 1)", bits)
                                               : from_bits(&e, parameter, bits));
    }
    declare_histories(&e);
    emit_block(&e, program->body);
    put(&e, "}");
    put_prelude(&source->text, e.widths);
    buf_printf(&source->text, "\n/* ---- The kernel ---- */\n\n%s",
               source->body.failed ? "" : source->body.data);
    if (source->text.failed || source->body.failed)
        tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_MEMORY, "out of memory");
}
