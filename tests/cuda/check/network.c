#include "cuda/check/network.h"

#include "ops/attention.h"
#include "ops/convert.h"
#include "ops/experts.h"
#include "support/require.h"

enum {
    SYMBOL_ROWS,
    SYMBOL_PAGES,
    SYMBOL_PICKS,
    MOST_BLOCKS = 512
};

struct network {
    struct network_shape shape;
    struct stream *stream;
    struct allocator *allocator;
    struct block *blocks[MOST_BLOCKS];
    size_t n_blocks, step_bytes;
    uint64_t seed;
    struct graph graph;
    struct plan *plan;
    value_id tokens, positions, starts, pages, last, settings, table, logits, result;
    int32_t *counting, *zeros;
};

/* A large matrix repeats its first rows, which spares most of the time to make it. */
struct tensor network_matrix(struct allocator *allocator, struct stream *stream,
                             struct tensor weight, uint64_t seed, struct block **block) {
    isotile_error err;
    struct device *device = stream->device;
    size_t n = weight.shape[1], row_bytes = dtype_row_bytes(weight.type, n),
           n_members = max_size(1, weight.shape[2]);
    weight.stride[2] = round_up(device->calls->weight_bytes(device, &weight), CACHE_LINE);
    require_ok(allocator_acquire(allocator, stream, n_members * weight.stride[2], block, &err));
    weight.data = block_data(*block);
    float *values = malloc(n * sizeof *values);
    char *rows = malloc(WEIGHT_ROW_GROUP * row_bytes);
    require(values && rows);
    for (size_t member = 0; member < n_members; member++) {
        struct tensor matrix = tensor_of_stack(&weight, member);
        for (size_t first = 0; first < weight.shape[0]; first += WEIGHT_ROW_GROUP) {
            for (size_t row = 0; first * n < 1 << 18 && row < WEIGHT_ROW_GROUP; row++) {
                for (size_t k = 0; k < n; k++)
                    values[k] = random_float(&seed) * 2 / sqrtf((float)n);
                convert_from_f32(weight.type, values, n, rows + row * row_bytes);
            }
            require_ok(device->calls->weight_write(
                device, &matrix, first, min_size(WEIGHT_ROW_GROUP, weight.shape[0] - first), rows,
                &err));
        }
    }
    free(rows);
    free(values);
    return weight;
}

static struct block **next_block(struct network *n) {
    require(n->n_blocks < MOST_BLOCKS);
    return &n->blocks[n->n_blocks++];
}

static void *acquire(struct network *n, size_t n_bytes) {
    isotile_error err;
    struct block **block = next_block(n);
    require_ok(allocator_acquire(n->allocator, n->stream, n_bytes, block, &err));
    return block_data(*block);
}

static value_id matrix(struct network *n, size_t n_outputs, size_t n_inputs, size_t n_members) {
    struct tensor weight = tensor_matrix(NULL, n->shape.type, n_outputs, n_inputs);
    weight.shape[2] = n_members;
    weight.n_dims += n_members > 0;
    weight = network_matrix(n->allocator, n->stream, weight, random_u64(&n->seed), next_block(n));
    n->step_bytes += n_outputs * dtype_row_bytes(weight.type, n_inputs);
    return graph_external(&n->graph, &weight);
}

/* Values between `least` and 1. */
static value_id vector(struct network *n, size_t size, float least) {
    isotile_error err;
    float *values = malloc(size * sizeof *values);
    require(values);
    for (size_t i = 0; i < size; i++)
        values[i] = least + (1 - least) * fabsf(random_float(&n->seed));
    struct tensor tensor = tensor_matrix(acquire(n, size * sizeof *values), DTYPE_F32, 1, size);
    require_ok(
        stream_copy(n->stream, tensor.data, values, size * sizeof *values, COPY_TO_DEVICE, &err));
    require_ok(stream_synchronize(n->stream, &err));
    free(values);
    return graph_external(&n->graph, &tensor);
}

static value_id apply(struct network *n, enum op_kind kind, struct op_params params, value_id a,
                      value_id b) {
    return graph_apply(&n->graph, (struct graph_node){kind, params, {a, b}});
}

static value_id norm(struct network *n, value_id x, size_t size) {
    return apply(n, OP_NORM, (struct op_params){.epsilon = 1e-6f}, x, vector(n, size, 0.5f));
}

static value_id project(struct network *n, value_id x, size_t n_outputs, size_t n_inputs,
                        value_id experts) {
    struct graph_node node = {experts ? OP_GROUPED_MATMUL : OP_MATMUL,
                              .in = {[MATMUL_X] = x, [MATMUL_SLOTS] = experts}};
    node.in[MATMUL_WEIGHT] = matrix(n, n_outputs, n_inputs, experts ? n->shape.n_experts : 0);
    return graph_apply(&n->graph, node);
}

static value_id rotated_heads(struct network *n, value_id x, size_t n_heads) {
    size_t size = n->shape.head_size;
    value_id heads = norm(n, project(n, x, n_heads * size, n->shape.width, NO_VALUE), size);
    return apply(n, OP_ROPE, (struct op_params){.head_size = (uint32_t)size}, heads, n->table);
}

static value_id cache(struct network *n, size_t n_lines, size_t line) {
    size_t n_pages = div_up(n->shape.context, KV_PAGE_TOKENS), head = n_lines * line,
           page = n->shape.n_kv_heads * head;
    struct tensor tensor = {acquire(n, n_pages * page * sizeof(uint16_t)), DTYPE_F16, 4,
                            .shape = {n_pages, n->shape.n_kv_heads, n_lines, line},
                            .stride = {page, head, line, 1}};
    return graph_external(&n->graph, &tensor);
}

static value_id attend(struct network *n, value_id x) {
    const struct network_shape *s = &n->shape;
    value_id queries = rotated_heads(n, x, s->n_heads);
    struct graph_node node = {
        OP_KV_APPEND,
        {.scale = 1 / sqrtf((float)s->head_size)},
        {rotated_heads(n, x, s->n_kv_heads), n->positions, n->starts, n->pages}};
    node.in[KV_KEYS] = cache(n, s->head_size, KV_PAGE_TOKENS);
    node.in[KV_VALUES] = cache(n, KV_PAGE_TOKENS, s->head_size);
    node.in[KV_VALUE_ROWS] = project(n, x, s->n_kv_heads * s->head_size, s->width, NO_VALUE);
    graph_apply(&n->graph, node);
    node.kind = OP_ATTENTION;
    node.in[KV_ROWS] = queries;
    node.in[KV_VALUE_ROWS] = NO_VALUE;
    return project(n, graph_apply(&n->graph, node), s->width, s->n_heads * s->head_size, NO_VALUE);
}

static value_id feed_forward(struct network *n, value_id x, bool has_experts) {
    const struct network_shape *s = &n->shape;
    struct op_params routing = {.scale = 1, .n_parts = 2}, none = {0};
    value_id experts =
        has_experts
            ? apply(n, OP_ROUTE, routing, project(n, x, s->n_experts, s->width, NO_VALUE), NO_VALUE)
            : NO_VALUE;
    value_id gate = apply(n, OP_ACTIVATE, (struct op_params){ACTIVATION_SILU},
                          project(n, x, s->mlp_width, s->width, experts), NO_VALUE);
    value_id hidden =
        apply(n, OP_MULTIPLY, none, gate, project(n, x, s->mlp_width, s->width, experts));
    value_id y = project(n, hidden, s->width, s->mlp_width, experts);
    return has_experts ? apply(n, OP_COMBINE, routing, y, experts + ROUTE_WEIGHTS) : y;
}

static void build(struct network *n) {
    const struct network_shape *s = &n->shape;
    struct graph *graph = &n->graph;
    n->tokens = graph_control(graph, DTYPE_I32, SYMBOL_ROWS, 1);
    n->positions = graph_control(graph, DTYPE_I32, SYMBOL_ROWS, 1);
    n->starts = graph_control(graph, DTYPE_I32, SYMBOL_ROWS, 1);
    n->pages = graph_control(graph, DTYPE_I32, SYMBOL_PAGES, 1);
    n->last = graph_control(graph, DTYPE_I32, SYMBOL_PICKS, 1);
    n->settings = graph_control(graph, DTYPE_U8, SYMBOL_PICKS, sizeof(struct sample_settings));
    value_id x = graph_binary(graph, OP_EMBED, n->tokens, matrix(n, s->n_vocab, s->width, 0));
    n->step_bytes = 0;
    n->table = apply(n, OP_ROPE_TABLE, (struct op_params){.scale = 1}, n->positions,
                     vector(n, s->head_size / 2, 0));
    for (size_t layer = 0; layer < s->n_layers; layer++) {
        x = graph_binary(graph, OP_ADD, x, attend(n, norm(n, x, s->width)));
        x = graph_binary(graph, OP_ADD, x,
                         feed_forward(n, norm(n, x, s->width), s->n_experts && layer % 2));
    }
    x = norm(n, graph_binary(graph, OP_GATHER, n->last, x), s->width);
    n->logits = project(n, x, s->n_vocab, s->width, NO_VALUE);
    n->result = graph_binary(graph, OP_SAMPLE, n->logits, n->settings);
    graph_mark_output(graph, n->logits);
    graph_mark_output(graph, n->result);
}

struct network *network_create(struct device *device, const struct network_shape *shape) {
    isotile_error err;
    struct network *n = calloc(1, sizeof *n);
    require(n && (n->counting = calloc(2 * shape->context, sizeof *n->counting)));
    n->zeros = n->counting + shape->context;
    for (size_t i = 0; i < shape->context; i++)
        n->counting[i] = (int32_t)i;
    n->shape = *shape;
    require_ok(device->calls->stream_create(device, &n->stream, &err));
    require_ok(allocator_create(device, &n->allocator, &err));
    build(n);
    uint64_t fallbacks;
    require_ok(graph_fuse(&n->graph, &err));
    require_ok(graph_place(&n->graph, device, &fallbacks, &err));
    require(fallbacks == 0);
    size_t most[GRAPH_MAX_SYMBOLS] = {shape->most_rows, div_up(shape->context, KV_PAGE_TOKENS), 1};
    require_ok(plan_create(&n->graph, most, n->allocator, n->stream, &n->plan, &err));
    return n;
}

void network_destroy(struct network *n) {
    plan_destroy(n->plan);
    for (size_t i = 0; i < n->n_blocks; i++)
        block_release(n->blocks[i]);
    allocator_destroy(n->allocator);
    n->stream->device->calls->stream_destroy(n->stream);
    graph_free(&n->graph);
    free(n->counting);
    free(n);
}

size_t network_step_bytes(const struct network *n) {
    return n->step_bytes;
}

struct sample_result network_step(struct network *n, const int32_t *tokens, size_t n_tokens,
                                  size_t position, float *logits) {
    isotile_error err;
    size_t n_rows[GRAPH_MAX_SYMBOLS] = {n_tokens, div_up(position + n_tokens, KV_PAGE_TOKENS), 1};
    struct sample_settings settings = {
        7, (uint32_t)(position + n_tokens), -1, .temperature = 0.8f, .top_p = 0.95f, .top_k = 40};
    struct sample_result result;
    require_ok(plan_fill(n->plan, n->tokens, tokens, n_tokens, &err));
    require_ok(plan_fill(n->plan, n->positions, n->counting + position, n_tokens, &err));
    require_ok(plan_fill(n->plan, n->starts, n->zeros, n_tokens, &err));
    require_ok(plan_fill(n->plan, n->pages, n->counting, n_rows[SYMBOL_PAGES], &err));
    require_ok(plan_fill(n->plan, n->last, n->counting + n_tokens - 1, 1, &err));
    require_ok(plan_fill(n->plan, n->settings, &settings, 1, &err));
    require_ok(plan_run(n->plan, 0, n_rows, &err));
    require_ok(stream_copy(n->stream, &result, plan_data(n->plan, n->result), sizeof result,
                           COPY_TO_HOST, &err));
    if (logits)
        require_ok(stream_copy(n->stream, logits, plan_data(n->plan, n->logits),
                               n->shape.n_vocab * sizeof *logits, COPY_TO_HOST, &err));
    require_ok(stream_synchronize(n->stream, &err));
    require(result.token != SAMPLE_FAILED);
    return result;
}
