/* The way that suits any instruction: a loop over its elements, on the 950's threads or else on the
 * scalar unit. An instruction reads all before it writes, so a result that could spoil an operand
 * goes to spare UB first. */
#include "tile/ascend_c/emitter.h"

enum {
    MOST_THREADS = 512
};

struct job {
    struct scope scope;
    bool has_threads, writes_gm, moves_elements;
    const struct tile_op *first, *end; /* of the operations that may be effects */
    struct tile_value *const *results;
    struct place *targets;
    size_t n_results, n_accesses;
};

static const char *open_loop(const struct job *j, size_t count) {
    struct emitter *e = j->scope.e;
    if (!j->has_threads && count == 1)
        asc_line(e, "{");
    if (!j->has_threads)
        return asc_open_loop(e, "i", count);
    asc_begin_function(e, true);
    size_t n_each = div_up(count, MOST_THREADS);
    if (n_each > 1 && j->writes_gm) /* in order, as far as the threads are */
        asc_line(e, "for (uint32_t i = threadIdx.x * %zu; i < (threadIdx.x + 1) * %zu; i++) {",
                 n_each, n_each);
    else if (n_each > 1)
        asc_line(e, "for (uint32_t i = threadIdx.x; i < %zu; i += %d) {", count, MOST_THREADS);
    else if (count > 1)
        asc_line(e, "const uint32_t i = threadIdx.x;");
    return count > 1 ? "i" : "0";
}

static void close_loop(const struct job *j, size_t count) {
    if (!j->has_threads || count > MOST_THREADS)
        asc_line(j->scope.e, "}");
    if (j->has_threads)
        asc_call_function(j->scope.e, min_size(count, MOST_THREADS));
}

static size_t effect_count(const struct tile_op *op) {
    bool is_effect = op->opcode == TILE_STORE || op->opcode == TILE_ATOMIC;
    return is_effect ? op->operands[ACCESS_POINTER]->type.shape->count : 0;
}

static size_t result_count(const struct job *j, size_t i) {
    return j->results[i]->type.shape->count;
}

/* All results and effects with so many elements. */
static void write_loop(const struct job *j, size_t count) {
    struct scope scope = asc_inner_scope(&j->scope);
    struct emitter *e = scope.e;
    const char **values = TILE_NEW(e->program, const char *, j->n_results);
    const char *i = open_loop(j, count);
    for (const struct tile_op *op = j->first; op != j->end; op = op->next) {
        if (effect_count(op) == count && op->opcode == TILE_STORE)
            asc_store(&scope, op, i);
        else if (effect_count(op) == count)
            asc_element(&scope, op->results[0], i);
    }
    for (size_t r = 0; r < j->n_results; r++)
        values[r] = result_count(j, r) == count ? asc_element(&scope, j->results[r], i) : NULL;
    for (size_t r = 0; r < j->n_results; r++) {
        if (values[r] && j->targets[r].first)
            asc_write(e, &j->targets[r], i, values[r]);
        else if (values[r])
            asc_line(e, "%s = %s;", j->targets[r].name, asc_bare(e, values[r]));
    }
    close_loop(j, count);
}

static size_t counts_of(const struct job *j) {
    size_t counts = 0; /* each is one bit */
    for (const struct tile_op *op = j->first; op != j->end; op = op->next)
        counts |= effect_count(op);
    for (size_t r = 0; r < j->n_results; r++)
        counts |= result_count(j, r);
    return counts;
}

static bool is_row_fold(const struct tile_op *op) {
    return op->opcode == TILE_SCAN || op->opcode == TILE_PREFIX_SUM || op->opcode == TILE_HISTOGRAM;
}

static void write_loops(struct job *j) {
    const struct tile_op *op = j->scope.instruction;
    if (is_row_fold(op)) {
        const struct tile_shape *shape = op->results[0]->type.shape;
        size_t n_rows =
            op->opcode == TILE_HISTOGRAM ? 1 : shape->count / (size_t)shape->dims[shape->rank - 1];
        asc_fold_row(&j->scope, op, j->targets, open_loop(j, n_rows));
        close_loop(j, n_rows);
        return;
    }
    for (size_t counts = counts_of(j); counts; counts &= counts - 1)
        write_loop(j, counts & -counts);
}

static void survey(struct tile_op *op, void *context) {
    struct job *j = context;
    unsigned traits = tile_opcodes[op->opcode].traits;
    if (traits & TILE_SPEAKS)
        asc_refuse(j->scope.e, op, "no call prints or ends a launch as it does; %s",
                   op->opcode == TILE_CHECK ? "leave out --check-bounds"
                                            : "remove it from the kernel");
    if (tile_is_block_access(op))
        asc_refuse(j->scope.e, op, "only a copy pipe moves a block");
    j->n_accesses += (traits & (TILE_READS | TILE_WRITES)) != 0;
    j->writes_gm |= (traits & TILE_WRITES) != 0;
    j->moves_elements |=
        op->opcode == TILE_VIEW || op->opcode == TILE_TAKE || op->opcode == TILE_HISTOGRAM;
}

static struct job plan(struct emitter *e, const struct tile_op *op, bool runs_block) {
    struct job j = {
        {e, op}, .first = op, .end = op->next, .results = op->results, .n_results = op->n_results};
    if (runs_block) {
        j.first = op->blocks[0]->first;
        j.end = op->blocks[0]->last;
        j.results = j.end->operands;
        tile_visit_block(op->blocks[0], survey, &j);
    } else {
        tile_visit((struct tile_op *)op, survey, &j);
    }
    if (j.writes_gm && j.n_accesses > 1)
        asc_refuse(asc_try(e, LEAVE_OUT_FUSE), op,
                   "one element's write to GM could pass another's access");
    if (op->opcode == TILE_ATOMIC && op->pipe == PIPE_MTE3) /* its target gets nothing */
        j.n_results = 0;
    j.targets = TILE_NEW(e->program, struct place, j.n_results);
    return j;
}

void asc_fallback(struct emitter *e, const struct tile_op *access, const struct place *place) {
    struct job j = plan(e, access, true);
    if (access->n_results) {
        j.targets[0] = *place;
    } else {
        j.scope.staged = tile_accessed(access);
        j.scope.stage = *place;
    }
    write_loops(&j);
}

struct hazard {
    const struct job *job;
    const struct place *target;
    bool is_last, is_found; /* no loop follows the target's */
};

static void find_hazard(struct tile_op *op, void *context) {
    struct hazard *h = context;
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct tile_value *value = op->operands[i];
        if (tile_is_scalar(value) || !pipe_window_part(value, TILE_BUFFER) ||
            value->op->parent->owner == h->job->scope.instruction)
            continue;
        struct place place = asc_place(h->job->scope.e, value);
        h->is_found |= asc_overlap(h->target, &place) && (!h->is_last || h->job->moves_elements ||
                                                          !asc_is_in_step(h->target, &place));
    }
}

/* Gives the place where a result goes first. */
static struct place first_target(const struct job *j, const struct place *target, size_t *n_spare) {
    struct emitter *e = j->scope.e;
    struct hazard hazard = {j, target, counts_of(j) < 2 * target->type.shape->count};
    struct place spare;
    tile_visit((struct tile_op *)j->scope.instruction, find_hazard, &hazard);
    if (!hazard.is_found)
        return *target;
    if (e->is_on_cube || !asc_take_spare(e, target->type, n_spare, &spare))
        asc_refuse(asc_try(e, USE_ONE_SLOT), NULL,
                   "its result overlaps an operand, and UB has no room to keep them apart");
    return spare;
}

static void copy_place(const struct job *j, const struct place *to, const struct place *from) {
    const char *i = open_loop(j, to->type.shape->count);
    asc_write(j->scope.e, to, i, asc_read(j->scope.e, from, i));
    close_loop(j, to->type.shape->count);
}

void asc_by_elements(struct emitter *e, const struct tile_op *op) {
    struct job j = plan(e, op, op->opcode == TILE_GROUP);
    struct place *targets = TILE_NEW(e->program, struct place, j.n_results);
    size_t n_spare = 0;
    bool has_atomic = tile_traits((struct tile_op *)op) & TILE_IS_ATOMIC;
    j.has_threads = e->is_950 && !e->is_on_cube && (op->pipe != PIPE_S || has_atomic);
    enum tile_pipe pipe = j.has_threads ? PIPE_V : PIPE_S;
    for (size_t r = 0; r < j.n_results; r++) {
        const struct tile_value *result = op->results[r];
        if (op->targets) {
            targets[r] = asc_place(e, op->targets[r]);
            j.targets[r] = first_target(&j, &targets[r], &n_spare);
            continue;
        }
        if (j.has_threads && r > 0)
            asc_refuse(e, op, "an atomic passes only one number back to the scalar unit");
        j.targets[r] = j.has_threads ? asc_cell(e, result->type.element) : (struct place){0};
        j.targets[r].name = e->texts[result->id] = asc_text(e, "v%zu", result->id);
        asc_line(e, "%s %s;", asc_value_type(e, result->type.element), j.targets[r].name);
    }
    if (n_spare && op->pipe != PIPE_V) /* V may still be using the spare */
        asc_barrier(e, PIPE_ALL);
    if (op->pipe == PIPE_S)
        asc_hand_over(e, pipe, PIPE_S);
    asc_hand_over(e, op->pipe, pipe);
    write_loops(&j);
    for (size_t r = 0; op->targets && r < j.n_results; r++)
        if (j.targets[r].first != targets[r].first)
            copy_place(&j, &targets[r], &j.targets[r]);
    asc_hand_over(e, pipe, op->pipe);
    if (j.has_threads && j.n_results && !op->targets)
        asc_line(e, "%s = %s;", j.targets[0].name, asc_read(e, j.targets, "0"));
    if (n_spare && op->pipe != PIPE_V)
        asc_barrier(e, PIPE_ALL);
}
