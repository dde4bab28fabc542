/* Reductions, scans and histograms as loops, in the order that defines their bits. */
#include "tile/ascend_c/emitter.h"

#include "ops/fmath.h"

enum {
    SCAN_GROUP = 16,
    SCAN_BLOCK = 1024
};

static const char **elements_at(struct scope *s, const struct tile_op *op, const char *position) {
    const char **texts = TILE_NEW(s->e->program, const char *, op->n_operands);
    struct scope inner = asc_inner_scope(s);
    const char *index = strchr(position, ' ') ? asc_define(s->e, TILE_I32, position) : position;
    for (size_t i = 0; i < op->n_operands; i++)
        texts[i] = asc_element(&inner, op->operands[i], index);
    return texts;
}

static const char **declare(struct emitter *e, const struct tile_op *op, size_t count) {
    const char **names = TILE_NEW(e->program, const char *, op->n_operands);
    for (size_t i = 0; i < op->n_operands; i++)
        asc_line(e, "%s %s[%zu];", asc_value_type(e, op->operands[i]->type.element),
                 names[i] = asc_new_name(e, "partials"), count);
    return names;
}

static const char **pick(struct emitter *e, size_t n, const char **arrays, const char *index) {
    const char **texts = TILE_NEW(e->program, const char *, n);
    for (size_t i = 0; i < n; i++)
        texts[i] = asc_text(e, "%s[%s]", arrays[i], index);
    return texts;
}

static void assign(struct emitter *e, size_t n, const char **targets, const char **values) {
    for (size_t i = 0; i < n; i++)
        asc_line(e, "%s = %s;", targets[i], asc_bare(e, values[i]));
}

static void combine(struct scope *s, const struct tile_op *op, const char **left,
                    const char **right) {
    struct emitter *e = s->e;
    const struct tile_block *block = op->blocks[0];
    size_t n = op->n_operands;
    const char **results = TILE_NEW(e->program, const char *, n);
    struct scope inner = asc_inner_scope(s);
    for (size_t i = 0; i < n; i++) {
        enum tile_element element = op->operands[i]->type.element;
        e->texts[block->arguments[i]->id] = n > 1 ? asc_define(e, element, left[i]) : left[i];
        e->texts[block->arguments[n + i]->id] = right[i];
    }
    for (size_t i = 0; i < n; i++)
        results[i] = asc_element(&inner, block->last->operands[i], "0");
    assign(e, n, left, results);
}

/* The first `n_starts` turns start their partial results. */
static void accumulate(struct scope *s, const struct tile_op *op, const char **partials,
                       const char **values, const char *turn, size_t n_starts) {
    asc_line(s->e, "if (%s < %zu) {", turn, n_starts);
    assign(s->e, op->n_operands, partials, values);
    asc_line(s->e, "} else {");
    combine(s, op, partials, values);
    asc_line(s->e, "}");
}

const char **asc_reduce(struct scope *s, const struct tile_op *op, const char *index) {
    struct emitter *e = s->e;
    const struct tile_shape *shape = op->operands[0]->type.shape;
    int64_t extent = shape->dims[op->attributes[0]];
    int64_t inner = (int64_t)max_size(1, (size_t)shape->strides[op->attributes[0]]);
    size_t n = op->n_operands, n_partials = min_size((size_t)extent, SUM_LANES);
    if (op->n_attributes > 1) { /* each of the partial results is a result */
        extent /= SUM_LANES;
        inner *= SUM_LANES;
        n_partials = 1;
    }
    const char **partials = declare(e, op, n_partials);
    const char *first =
        asc_position(e, index, 2, (int64_t[]){(int64_t)shape->count / extent / inner, inner},
                     (int64_t[]){extent * inner, 1});
    const char *k = asc_open_loop(e, "k", (size_t)extent);
    const char **values = elements_at(s, op, asc_sum(e, first, asc_scaled(e, k, inner)));
    if ((size_t)extent > n_partials)
        accumulate(s, op, pick(e, n, partials, asc_text(e, "%s %% %zu", k, n_partials)), values, k,
                   n_partials);
    else
        assign(e, n, pick(e, n, partials, k), values);
    asc_close_loop(e, (size_t)extent);
    if (n_partials > 1) {
        asc_line(e, "for (uint32_t n = %zu; n > 0; n /= 2) {", n_partials / 2);
        asc_line(e, "for (uint32_t k = 0; k < n; k++) {");
        combine(s, op, pick(e, n, partials, "k"), pick(e, n, partials, "k + n"));
        asc_line(e, "}");
        asc_line(e, "}");
    }
    return pick(e, n, partials, "0");
}

static void scan(struct scope *s, const struct tile_op *op, const struct place *targets,
                 const char *first, size_t length) {
    struct emitter *e = s->e;
    const char **partials = pick(e, op->n_operands, declare(e, op, 1), "0");
    const char *k = asc_open_loop(e, "k", length),
               *at = asc_define(e, TILE_I32, asc_sum(e, first, k));
    accumulate(s, op, partials, elements_at(s, op, at), k, 1);
    for (size_t i = 0; i < op->n_results; i++)
        asc_write(e, &targets[i], at, partials[i]);
    asc_close_loop(e, length);
}

/* docs/scan-operators.md has the order. */
static void prefix_sum(struct scope *s, const struct tile_op *op, const struct place *target,
                       const char *first, size_t length) {
    struct emitter *e = s->e;
    size_t n = min_size(length, SCAN_GROUP);
    asc_line(e, "float of_blocks = 0, of_groups = 0, group[%zu];", n);
    asc_line(e, "for (uint32_t at = 0; at < %zu; at += %zu) {", length, n);
    asc_line(e, "for (uint32_t k = 0; k < %zu; k++) {", n);
    asc_line(e, "group[k] = %s;", *elements_at(s, op, asc_sum(e, first, "at + k")));
    asc_line(e, "}");
    asc_line(e, "scan_by_doubling(group, %zu);", n);
    asc_line(e, "for (uint32_t k = 0; k < %zu; k++) {", n);
    asc_write(e, target, asc_define(e, TILE_I32, asc_sum(e, first, "at + k")),
              "of_blocks + (of_groups + group[k])");
    asc_line(e, "}");
    asc_line(e, "of_groups += group[%zu];", n - 1);
    if (length > SCAN_BLOCK) {
        asc_line(e, "if ((at + %zu) %% %d == 0) {", n, SCAN_BLOCK);
        asc_line(e, "of_blocks += of_groups;");
        asc_line(e, "of_groups = 0;");
        asc_line(e, "}");
    }
    asc_line(e, "}");
}

static void histogram(struct scope *s, const struct tile_op *op, const struct place *counts) {
    struct emitter *e = s->e;
    size_t n_bins = counts->type.shape->count, n = op->operands[0]->type.shape->count;
    asc_write(e, counts, asc_open_loop(e, "k", n_bins), "0");
    asc_close_loop(e, n_bins);
    const char **in = elements_at(s, op, asc_open_loop(e, "k", n));
    const char *bin = asc_define(e, TILE_I64, asc_signed(e, op->operands[0], in[0]));
    asc_line(e, "if (%s && %s < %zu) {", in[1], bin, n_bins);
    asc_write(e, counts, bin, asc_text(e, "%s + 1", asc_read(e, counts, bin)));
    asc_line(e, "}");
    asc_close_loop(e, n);
}

void asc_fold_row(struct scope *s, const struct tile_op *op, const struct place *targets,
                  const char *row) {
    const struct tile_shape *shape = op->operands[0]->type.shape;
    if (op->opcode == TILE_HISTOGRAM) {
        histogram(s, op, targets);
        return;
    }
    int64_t length = shape->dims[shape->rank - 1];
    (op->opcode == TILE_SCAN ? scan : prefix_sum)(s, op, targets, asc_scaled(s->e, row, length),
                                                  (size_t)length);
}

const struct tile_op *asc_plain_combiner(const struct tile_op *reduce) {
    const struct tile_block *block = reduce->blocks[0];
    const struct tile_op *op = block->first;
    bool is_plain =
        reduce->n_operands == 1 && reduce->n_attributes == 1 && op->next == block->last &&
        (op->opcode == TILE_ADD || op->opcode == TILE_MAX || op->opcode == TILE_MIN) &&
        op->operands[0] == block->arguments[0] && op->operands[1] == block->arguments[1] &&
        block->last->operands[0] == op->results[0];
    return is_plain ? op : NULL;
}
