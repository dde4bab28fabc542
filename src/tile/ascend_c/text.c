/* Lines, names and refusals. */
#include "tile/ascend_c/emitter.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    INDENT = 4,
    WIDTH = 100
};

#define FORMAT(text)                                                                               \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    const char *text = tile_format(e->program, format, arguments);                                 \
    va_end(arguments)

const char *asc_text(struct emitter *e, const char *format, ...) {
    FORMAT(text);
    return text;
}

/* The last space after a comma or an operator that fits, within the fewest brackets. */
static size_t find_break(const char *line, size_t room) {
    size_t best = 0;
    for (int depth = 0, fewest = INT32_MAX, at = 1; (size_t)at <= room; at++) {
        depth += !!strchr("({[", line[at - 1]) - !!strchr(")}]", line[at - 1]);
        if (line[at] == ' ' && strchr(",+:?&|", line[at - 1]) &&
            (depth <= fewest || best < room / 2)) {
            best = (size_t)at;
            fewest = depth;
        }
    }
    return best;
}

void asc_line(struct emitter *e, const char *format, ...) {
    FORMAT(line);
    e->depth -= *line == '}';
    size_t margin = *line && *line != '#' ? e->depth * INDENT : 0;
    e->depth += str_ends_with(line, "{");
    for (size_t extra = 0, at; *line != '/'; extra = 2 * INDENT) {
        size_t room = WIDTH - min_size(margin + extra, WIDTH / 2);
        if (strlen(line) <= room || !(at = find_break(line, room))) {
            margin += extra;
            break;
        }
        buf_printf(e->out, "%*s%.*s\n", (int)(margin + extra), "", (int)at, line);
        line += at + 1;
    }
    buf_printf(e->out, "%*s%s\n", (int)margin, "", line);
}

const char *asc_new_name(struct emitter *e, const char *stem) {
    return asc_text(e, "%s%zu", stem, ++e->n_names);
}

const char *asc_bare(struct emitter *e, const char *expression) {
    size_t at = 1;
    if (*expression != '(')
        return expression;
    for (int depth = 1; depth; at++)
        depth += (expression[at] == '(') - (expression[at] == ')');
    return expression[at] ? expression : tile_copy_text(e->program, expression + 1, at - 2);
}

static bool is_zero(const char *text) {
    return strcmp(text, "0") == 0;
}

const char *asc_sum(struct emitter *e, const char *a, const char *b) {
    return is_zero(a) ? b : is_zero(b) ? a : asc_text(e, "%s + %s", a, b);
}

const char *asc_scaled(struct emitter *e, const char *a, int64_t factor) {
    if (factor == 0 || is_zero(a))
        return "0";
    return factor == 1
               ? a
               : asc_text(e, strchr(a, '+') ? "(%s) * %" PRId64 : "%s * %" PRId64, a, factor);
}

const char *asc_open_loop(struct emitter *e, const char *stem, size_t n_turns) {
    if (n_turns == 1)
        return "0";
    const char *i = asc_new_name(e, stem);
    bool is_in_registers = e->function && !e->function->has_threads;
    asc_line(e, "for (%s %s = 0; %s < %zu; %s++) {", is_in_registers ? "uint16_t" : "uint32_t", i,
             i, n_turns, i);
    return i;
}

void asc_close_loop(struct emitter *e, size_t n_turns) {
    if (n_turns > 1)
        asc_line(e, "}");
}

bool asc_has_source(const struct emitter *e, const struct tile_op *op) {
    return op->location.file && !(e->is_compiled && op->location.line == op->text_line);
}

/* Arithmetic has no place of its own in a compiled program, so its instruction's stands in. */
static struct tile_location place_of(const struct emitter *e, const struct tile_op *op) {
    const struct tile_location own = op->location;
    for (const struct tile_op *near = op; near; near = near->parent->owner) {
        if (asc_has_source(e, near))
            return near->location;
        bool is_scalar_work = near == e->op;
        for (const struct tile_op *next = near; next && is_scalar_work; next = next->next)
            if (asc_has_source(e, next))
                return next->location;
    }
    return own;
}

void asc_refuse(struct emitter *e, const struct tile_op *op, const char *format, ...) {
    FORMAT(reason);
    op = op ? op : e->op;
    tile_fail(e->program, place_of(e, op), ISOTILE_ERR_UNSUPPORTED,
              "cannot emit %s as Ascend C for %s: %s",
              op->opcode == TILE_MATH ? op->text : tile_opcodes[op->opcode].name,
              e->program->chip->name, reason);
}

struct emitter *asc_try(struct emitter *e, enum ascend_c_remedy remedy) {
    e->remedy = remedy;
    return e;
}
