#include "backends/rig.h"
#include "graph/layout.h"
#include "graph/plan.h"
#include "support/unit.h"

enum {
    WIDTH = 18,
    N_ROWS = 5,
    N_STEPS = 14
};

struct sketch {
    struct rig rig;
    struct graph graph;
    value_id input, output;
};

static value_id vector(struct sketch *s) {
    struct tensor tensor = rig_floats(&s->rig, 1, WIDTH);
    return graph_external(&s->graph, &tensor);
}

static value_id product(struct sketch *s, value_id x, enum dtype type) {
    struct tensor weight = rig_weight(&s->rig, type, WIDTH, WIDTH);
    return graph_matmul(&s->graph, x, graph_external(&s->graph, &weight));
}

static value_id activate(struct sketch *s, value_id x) {
    return graph_apply(&s->graph,
                       (struct graph_node){OP_ACTIVATE, {.activation = ACTIVATION_SILU}, {x}});
}

static void begin(struct sketch *s, uint64_t seed) {
    *s = (struct sketch){.rig = rig_open(NULL, 1, seed)};
    s->input = graph_add_value(
        &s->graph, (struct graph_value){VALUE_INPUT, tensor_matrix(NULL, DTYPE_F32, 0, WIDTH)});
}

static void end(struct sketch *s) {
    graph_free(&s->graph);
    rig_close(&s->rig);
}

/* Any operator on any earlier values, the latest more often than not. */
static void add_random_steps(struct sketch *s) {
    value_id values[N_STEPS + 1] = {s->input};
    struct op_params params = {.epsilon = 1e-5f, .head_size = WIDTH};
    uint64_t *seed = &s->rig.seed;
    for (size_t n = 1; n <= N_STEPS; n++) {
        value_id a = values[random_below(seed, 3) ? n - 1 : random_below(seed, n)];
        value_id b = values[random_below(seed, n)];
        switch (random_below(seed, 9)) {
        case 0:
            values[n] = graph_binary(&s->graph, OP_ADD, a, vector(s));
            break;
        case 1:
            values[n] = graph_binary(&s->graph, OP_ADD, a, b);
            break;
        case 2:
            values[n] = graph_binary(&s->graph, OP_MULTIPLY, b, a);
            break;
        case 3:
            values[n] = activate(s, a);
            break;
        case 4:
            values[n] =
                graph_apply(&s->graph, (struct graph_node){OP_NORM, params, {a, vector(s)}});
            break;
        case 5:
            values[n] = graph_apply(&s->graph, (struct graph_node){OP_ROPE, params, {a, s->input}});
            break;
        default:
            values[n] = product(s, n % 2 ? a : b, random_below(seed, 5) ? DTYPE_Q8_0 : DTYPE_Q4_0);
        }
    }
    s->output = values[N_STEPS];
}

static void fill_input(float *x) {
    uint64_t seed = 7;
    for (size_t i = 0; i < N_ROWS * WIDTH; i++)
        x[i] = random_float(&seed);
}

/* One operator after another, each value in memory of its own. */
static void run_plainly(struct sketch *s, float *result) {
    struct tensor *tensors = calloc(s->graph.n_values, sizeof *tensors);
    float(*memory)[N_ROWS * WIDTH] = calloc(s->graph.n_values, sizeof *memory);
    require(tensors && memory);
    for (size_t v = 0; v < s->graph.n_values; v++)
        tensors[v] = s->graph.values[v].kind == VALUE_EXTERNAL
                         ? s->graph.values[v].tensor
                         : tensor_matrix(memory[v], DTYPE_F32, N_ROWS, WIDTH);
    fill_input(memory[s->input]);
    for (size_t n = 0; n < s->graph.n_nodes; n++) {
        const struct graph_node *node = &s->graph.nodes[n];
        struct op op = {node->kind, node->params, .out = {tensors[node->out[0]]}};
        for (size_t i = 0; i < OP_MAX_INPUTS; i++)
            op.in[i] = tensors[node->in[i]];
        rig_run(&s->rig, &op);
    }
    memcpy(result, memory[s->output], sizeof *memory);
    free(tensors);
    free(memory);
}

static void check_compiled(struct sketch *s) {
    isotile_error err;
    float expected[N_ROWS * WIDTH];
    size_t most_rows[GRAPH_MAX_SYMBOLS] = {N_ROWS + 2}, n_rows[GRAPH_MAX_SYMBOLS] = {N_ROWS};
    struct plan *plan;
    graph_mark_output(&s->graph, s->output);
    run_plainly(s, expected);
    require_ok(graph_fuse(&s->graph, &err));
    require_ok(plan_create(&s->graph, most_rows, s->rig.allocator, s->rig.stream, &plan, &err));
    fill_input(plan_data(plan, s->input));
    require_ok(plan_run(plan, 0, n_rows, &err));
    require_ok(stream_synchronize(s->rig.stream, &err));
    assert_memory_equal(plan_data(plan, s->output), expected, sizeof expected);
    plan_destroy(plan);
}

TEST(fusion_and_shared_memory_change_no_bit_of_a_random_graph) {
    size_t n_fused = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct sketch s;
        begin(&s, seed);
        add_random_steps(&s);
        check_compiled(&s);
        n_fused += N_STEPS - s.graph.n_nodes;
        end(&s);
    }
    assert_true(n_fused > 600);
}

TEST(a_gated_mlp_with_biases_and_a_residual_becomes_two_operators) {
    struct sketch s;
    begin(&s, 1);
    value_id gate = product(&s, s.input, DTYPE_F16);
    gate = activate(&s, graph_binary(&s.graph, OP_ADD, gate, vector(&s)));
    value_id hidden = graph_binary(&s.graph, OP_MULTIPLY, gate, product(&s, s.input, DTYPE_F16));
    s.output = graph_binary(&s.graph, OP_ADD, s.input, product(&s, hidden, DTYPE_F16));
    check_compiled(&s);
    assert_int_equal(s.graph.n_nodes, 2);
    end(&s);
}

TEST(a_long_chain_needs_the_memory_of_two_values) {
    isotile_error err;
    struct sketch s;
    begin(&s, 1);
    s.output = s.input;
    for (size_t i = 0; i < 10; i++)
        s.output = activate(&s, product(&s, s.output, DTYPE_F32));
    size_t most_rows[GRAPH_MAX_SYMBOLS] = {64}, offsets[64], total_bytes;
    require_ok(graph_layout(&s.graph, most_rows, false, offsets, &total_bytes, &err));
    assert_int_equal(total_bytes, sizeof(float) * 2 * 64 * WIDTH);
    end(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fusion_and_shared_memory_change_no_bit_of_a_random_graph),
        cmocka_unit_test(a_gated_mlp_with_biases_and_a_residual_becomes_two_operators),
        cmocka_unit_test(a_long_chain_needs_the_memory_of_two_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
