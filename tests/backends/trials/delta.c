/* Gated DeltaNet, over runs with every kind of source, log and copy. */
#include "ops/delta.h"

#include "backends/trials/trials.h"

enum {
    N_RUNS = 3,
    N_COPIES = 2,
    SHARED_SLOT = N_RUNS * (1 + N_COPIES),
    MOST_TENTATIVE = 4
};

static uint32_t below(struct rig *rig, size_t bound) {
    return (uint32_t)random_below(&rig->seed, bound);
}

static struct delta_run make_run(struct rig *rig, int32_t index, uint32_t first_row) {
    static const uint32_t row_counts[] = {1, 1, 2, 5, 13};
    int32_t slot = index * (1 + N_COPIES);
    const int32_t sources[] = {slot, slot, SHARED_SLOT, DELTA_BLANK};
    struct delta_run run = {first_row, RIG_PICK(rig, row_counts), .slot = slot};
    run.source = RIG_PICK(rig, sources);
    run.n_logged = run.source == slot ? below(rig, MOST_TENTATIVE + 1) : 0;
    run.n_final = run.n_logged + run.n_rows - below(rig, min_size(run.n_rows, MOST_TENTATIVE) + 1);
    for (uint32_t at = 0; run.n_copies < N_COPIES && (at += below(rig, 5)) <= run.n_final; at++)
        run.copies[run.n_copies++] = (struct delta_copy){at, ++slot};
    return run;
}

static struct tensor compared_floats(struct rig *rig, size_t n_rows, size_t n_columns) {
    float *values = rig_memory(rig, n_rows * n_columns * sizeof *values, true);
    for (size_t i = 0; i < n_rows * n_columns; i++)
        values[i] = random_float(&rig->seed);
    return tensor_matrix(values, DTYPE_F32, n_rows, n_columns);
}

static void delta(struct rig *rig, size_t index) {
    static const uint32_t sizes[] = {1, 15, 16, 17, 32, 33, 48, 64, 81}, taps[] = {1, 2, 4, 4, 7};
    struct op op = {OP_DELTA, {.activation = index % 4 ? ACTIVATION_SILU : ACTIVATION_SIGMOID}};
    struct delta_params *p = &op.params.delta;
    p->n_key_heads = 1 + below(rig, 2);
    p->n_value_heads = p->n_key_heads * (1 + below(rig, 3));
    p->key_size = RIG_PICK(rig, sizes);
    p->value_size = RIG_PICK(rig, sizes);
    p->n_taps = RIG_PICK(rig, taps);
    p->is_tiled = one_in(rig, 2);
    p->has_log_rates = one_in(rig, 2);

    struct delta_run *runs = rig_memory(rig, N_RUNS * sizeof *runs, false);
    uint32_t n_rows = 0;
    for (int32_t i = 0; i < N_RUNS; n_rows += runs[i++].n_rows)
        runs[i] = make_run(rig, i, n_rows);
    op.in[DELTA_RUNS] = tensor_matrix(runs, DTYPE_U8, N_RUNS, sizeof *runs);
    op.in[DELTA_CHANNELS] = rig_floats(rig, n_rows, delta_channels(p));
    op.in[DELTA_STRENGTHS] = rig_floats(rig, n_rows, p->n_value_heads);
    op.in[DELTA_STEPS] = rig_floats(rig, n_rows, p->n_value_heads);
    op.in[DELTA_TAPS] = rig_floats(rig, p->n_taps, delta_channels(p));
    op.in[DELTA_RATES] = rig_floats(rig, 1, p->n_value_heads);
    op.in[DELTA_STEP_BIAS] = rig_floats(rig, 1, p->n_value_heads);
    op.in[DELTA_STATES] = compared_floats(rig, SHARED_SLOT + 1, delta_state_size(p));
    op.in[DELTA_LOGS] = compared_floats(rig, SHARED_SLOT + 1, MOST_TENTATIVE * delta_entry_size(p));
    op.out[0] = compared_floats(rig, n_rows, delta_value_channels(p));
    rig_run(rig, &op);
}

const struct trials delta_trials[] = {
    {"delta_over_sources_logs_and_copies", 60, delta, .is_cpu_only = true},
    {NULL},
};
