/* An instruction's values are the reference interpreter's. It does all its work as it begins, which
 * is after all that it is behind has ended. */
#include "tile/sim/machine.h"

static void *place_of(const struct machine *m, const struct tile_value *value) {
    return tile_place(value, m->places);
}

static void widen(const struct machine *m, const struct tile_value *tile, float *out) {
    enum tile_element element = tile->type.element;
    const void *in = place_of(m, tile);
    for (size_t i = 0; i < tile->type.shape->count; i++)
        out[i] = (float)tile_to_double(element, tile_get(element, in, i));
}

/* The same chains as the interpreter's, at the speed of the block routines. */
static void multiply(struct machine *m, const struct tile_op *op) {
    const struct tile_value *a = op->operands[0], *b = op->operands[1], *result = op->results[0];
    size_t n_rows = (size_t)a->type.shape->dims[0], k = (size_t)a->type.shape->dims[1];
    size_t n = (size_t)b->type.shape->dims[1];
    void *out = place_of(m, result);
    for (size_t i = 0; i < n_rows * n; i++)
        tile_set(result->type.element, out, i,
                 tile_element_of(op->operands[2], place_of(m, op->operands[2]), i));
    if (result->type.element == TILE_I32) {
        const int8_t *left = place_of(m, a), *right = place_of(m, b);
        for (size_t i = 0; i < n_rows * k; i++)
            for (size_t j = 0; j < n; j++)
                ((uint32_t *)out)[i / k * n + j] += (uint32_t)(left[i] * right[i % k * n + j]);
        return;
    }
    if (m->n_factors < (n_rows + n) * k)
        m->factors = SIM_NEW(m, float, m->n_factors = 2 * (n_rows + n) * k);
    widen(m, a, m->factors);
    widen(m, b, m->factors + n_rows * k);
    m->run.routines->dot(n_rows, n, k, (const char *)m->factors, (ptrdiff_t)(k * sizeof(float)),
                         (const char *)(m->factors + n_rows * k), out, 0, out);
}

static void compute(struct machine *m, struct lane *lane, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    for (size_t i = 0; i < own->n_reads; i++)
        sim_move_window(m, &own->reads[i], place_of(m, own->reads[i].value), false);
    lane->polling_since = lane->is_polling ? lane->polling_since : m->now;
    m->run.polled_ns = (m->now - lane->polling_since) / m->chip->clock_ghz;
    m->run.must_poll_again = false;
    if (op->opcode == TILE_DOT)
        multiply(m, op);
    else if (!tile_interpret_op(&m->run, op, m->places))
        sim_stop(m, m->run.error.status);
    sim_close_run(m);
    lane->is_polling = m->run.must_poll_again;
    bool gives_nothing = lane->is_polling || (op->opcode == TILE_ATOMIC && op->pipe == PIPE_MTE3);
    for (size_t i = 0; i < op->n_results && !gives_nothing; i++) {
        if (op->targets)
            sim_move_window(m, &own->writes[i], place_of(m, op->results[i]), true);
        else
            lane->core->values[op->results[i]->id] = scalar_of(m, op->results[i]);
    }
}

/* Without its pointers, a gather is taken to find each row of a matrix in one piece, and each
 * element of a vector apart. */
static void estimate_access(struct machine *m, const struct tile_op *access) {
    struct tile_footprint bytes;
    void *operands[BLOCK_STRIDES + 3 * TILE_MAX_RANK];
    bool is_block = tile_is_block_access(access);
    if (is_block && (!access->n_blocks || scalar_of(m, access->operands[ACCESS_MASK]))) {
        for (size_t i = 0; i < access->n_operands; i++)
            operands[i] = place_of(m, access->operands[i]);
        if (tile_block_footprint(access, operands, &bytes))
            sim_count_block(m, &bytes);
        return;
    }
    const struct tile_shape *shape =
        (is_block ? tile_accessed(access) : access->operands[ACCESS_POINTER])->type.shape;
    size_t length = shape->rank > 1 ? (size_t)shape->dims[shape->rank - 1] : 1;
    size_t size = tile_elements[access->operands[ACCESS_VALUE]->type.element].n_bytes;
    size_t n_runs = shape->count / length;
    m->n_runs += n_runs;
    m->lane->bytes[m->request->is_rehearsal ? HITS : MISSES] +=
        (double)(n_runs * round_up(length * size, GM_SECTOR_BYTES));
}

/* Scalars from GM are real, since they steer the kernel. Those from a buffer are 0. */
static int64_t estimate_scalar(struct machine *m, const struct tile_op *op) {
    bool reads = op->opcode == TILE_LOAD || op->opcode == TILE_ATOMIC;
    if (!reads || m->request->is_rehearsal)
        return 0;
    enum tile_element element = op->results[0]->type.element;
    if (!scalar_of(m, op->operands[ACCESS_MASK]))
        return op->opcode == TILE_LOAD ? scalar_of(m, op->operands[ACCESS_VALUE]) : 0;
    uint64_t address = (uint64_t)scalar_of(m, op->operands[ACCESS_POINTER]);
    return tile_get(element, sim_locate(m, address, tile_elements[element].n_bytes), 0);
}

static void estimate(struct machine *m, const struct lane *lane, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    for (size_t i = 0; i < own->n_reads; i++)
        sim_move_window(m, &own->reads[i], NULL, false);
    for (const struct tile_op *inner = op->opcode == TILE_GROUP ? op->blocks[0]->first : op;
         own->access && inner != own->access->next && inner; inner = inner->next) {
        if (inner->opcode == TILE_CONSTANT)
            tile_interpret_op(&m->run, inner, m->places);
        if (inner->opcode >= TILE_LOAD && inner->opcode <= TILE_ATOMIC)
            estimate_access(m, inner);
    }
    for (size_t i = 0; i < op->n_results; i++) {
        if (op->targets)
            sim_move_window(m, &own->writes[i], NULL, true);
        else
            lane->core->values[op->results[i]->id] = estimate_scalar(m, op);
    }
}

/* A guard within a group is not known beforehand, and is taken to fail. */
static size_t count_steps(const struct machine *m, const struct sim_op *own) {
    if (!m->has_values || !own->n_fallback_steps)
        return m->has_values ? own->n_steps : 1;
    const struct tile_op *access = own->access;
    bool holds = access == own->op && scalar_of(m, access->operands[ACCESS_MASK]);
    return own->n_steps + (holds ? 0 : own->n_fallback_steps);
}

static void check_legal(struct machine *m, const struct lane *lane, const struct sim_op *own) {
    const char *illegality = own->illegality;
    if (!illegality && own->op->opcode == TILE_DOT && !tile_is_scalar(own->op->operands[2]) &&
        !sim_is_same_window(m, &own->reads[own->n_reads - 1], own->writes))
        illegality = SIM_FOREIGN_START;
    if (!illegality)
        return;
    say_work(m, lane, own);
    buf_printf(&m->text, ": %s", illegality);
    sim_fault(m, SIM_ILLEGAL_INSTRUCTION, own->op, NULL);
}

double sim_perform(struct machine *m, struct lane *lane, const struct entry *entry) {
    const struct sim_op *own = m->own = entry->own;
    m->lane = lane;
    m->n_runs = 0;
    if (m->request->source)
        return sim_perform_call(m, (const struct call_work *)entry->captured);
    for (size_t i = 0; i < own->n_captures; i++)
        tile_set(own->captures[i]->type.element, place_of(m, own->captures[i]), 0,
                 entry->captured[i]);
    check_legal(m, lane, own);
    sim_spend(m, lane->core, own->op, count_steps(m, own));
    if (m->has_values)
        compute(m, lane, own);
    else
        estimate(m, lane, own);
    return own->cycles + (double)m->n_runs * sim_cycles_per_run(own);
}
