#include "backends/ascend/player.h"

#include "backends/ascend/descriptors.h"
#include "backends/ascend/lower.h"
#include "runtime/ledger.h"

#include <stdlib.h>
#include <string.h>

enum {
    N_GRAPHS = 32,
    N_SIGHTINGS = 64,
    MOST_CAPTURED_CALLS = 8192, /* longer scripts are of prefill, and their launches are not felt */
    SMALLEST_BUFFER = 1 << 20
};

/* Device memory that grows. The allocator hands an old block out again only on this stream. */
struct buffer {
    struct block *block;
    size_t n_bytes;
};

struct graph {
    aclmdlRI handle; /* NULL if there is none */
    uint64_t hash, last_use;
    struct argument *arguments;
    size_t n_arguments;
};

struct player {
    struct npu_stream *stream;
    const struct cann *cann;
    struct script script;
    struct buffer staged, workspace;
    struct graph graphs[N_GRAPHS];
    uint64_t sightings[N_SIGHTINGS]; /* the hashes of scripts that were launched call by call */
    uint64_t n_runs, n_sightings;
};

struct player *player_create(struct npu_stream *stream) {
    struct player *player = calloc(1, sizeof *player);
    if (player) {
        player->stream = stream;
        player->cann = &as_npu(stream->base.device)->cann;
    }
    return player;
}

void player_destroy(struct player *player) {
    if (!player)
        return;
    for (struct graph *graph = player->graphs; graph < player->graphs + N_GRAPHS; graph++) {
        if (graph->handle)
            player->cann->aclmdlRIDestroy(graph->handle);
        free(graph->arguments);
    }
    block_release(player->staged.block);
    block_release(player->workspace.block);
    script_free(&player->script);
    free(player);
}

static isotile_status forget(struct player *player, struct graph *graph, isotile_error *err) {
    if (graph->handle)
        TRY(ledger_retire(player->stream->ledger, graph->handle, err));
    free(graph->arguments);
    *graph = (struct graph){0};
    return ISOTILE_OK;
}

/* Graphs hold the old address. */
static isotile_status grow(struct player *player, struct buffer *buffer, size_t n_bytes,
                           isotile_error *err) {
    if (buffer->block && n_bytes <= buffer->n_bytes)
        return ISOTILE_OK;
    for (size_t i = 0; i < N_GRAPHS; i++)
        TRY(forget(player, &player->graphs[i], err));
    struct stream *stream = &player->stream->base;
    struct buffer larger = {.n_bytes = max_size(SMALLEST_BUFFER, n_bytes + n_bytes / 4)};
    TRY(allocator_acquire(as_npu(stream->device)->allocator, stream, larger.n_bytes, &larger.block,
                          err));
    block_release(buffer->block);
    *buffer = larger;
    return ISOTILE_OK;
}

static isotile_status make_call(struct player *player, const struct argument *call,
                                isotile_error *err) {
    union aclnn_operand operands[MOST_OPERANDS];
    enum aclnn_operator which = (enum aclnn_operator)call->integer;
    TRY(descriptors_create(player->cann, call + 1, call->rank, block_data(player->staged.block),
                           operands, err));
    uint64_t n_bytes = 0;
    aclOpExecutor *executor;
    isotile_status status = cann_plan(player->cann, which, operands, &n_bytes, &executor, err);
    if (status == ISOTILE_OK)
        status = grow(player, &player->workspace, n_bytes, err);
    if (status == ISOTILE_OK)
        status = cann_launch(player->cann, which, block_data(player->workspace.block), n_bytes,
                             executor, player->stream->handle, err);
    descriptors_destroy(player->cann, call + 1, call->rank, operands);
    return status;
}

static isotile_status make_calls(struct player *player, isotile_error *err) {
    const struct script *script = &player->script;
    for (size_t at = 0; at < script->n_arguments; at += 1 + script->arguments[at].rank)
        TRY(make_call(player, &script->arguments[at], err));
    return ISOTILE_OK;
}

/* The workspace has served these calls before, so nothing is allocated within the capture. */
static isotile_status capture(struct player *player, struct graph *graph, uint64_t hash,
                              isotile_error *err) {
    const struct script *script = &player->script;
    aclrtStream stream = player->stream->handle;
    TRY(forget(player, graph, err));
    size_t n_bytes = script->n_arguments * sizeof *script->arguments;
    if (!(graph->arguments = malloc(n_bytes)))
        return error_no_memory(err);
    TRY(CANN_CALL(player->cann, err, aclmdlRICaptureBegin, stream,
                  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL));
    isotile_status status = make_calls(player, err);
    isotile_status ended = CANN_CALL(player->cann, status == ISOTILE_OK ? err : NULL,
                                     aclmdlRICaptureEnd, stream, &graph->handle);
    TRY(status);
    TRY(ended);
    memcpy(graph->arguments, script->arguments, n_bytes);
    graph->n_arguments = script->n_arguments;
    graph->hash = hash;
    return ISOTILE_OK;
}

static uint64_t hash_calls(const struct script *script) {
    uint64_t hash = script->n_arguments;
    for (size_t i = 0; i < script->n_arguments; i++) {
        const struct argument *argument = &script->arguments[i];
        hash = ((hash << 23 | hash >> 41) ^ argument->address) * 0x9e3779b97f4a7c15u;
        for (size_t axis = 0; axis < VIEW_RANK; axis++)
            hash += (uint64_t)argument->shape[axis] << 11 * axis;
    }
    return hash;
}

static bool is_graph_of(const struct graph *graph, const struct script *script, uint64_t hash) {
    return graph->hash == hash && graph->n_arguments == script->n_arguments &&
           memcmp(graph->arguments, script->arguments,
                  script->n_arguments * sizeof *script->arguments) == 0;
}

static bool was_seen(struct player *player, uint64_t hash) {
    for (size_t i = 0; i < N_SIGHTINGS; i++)
        if (player->sightings[i] == hash)
            return true;
    player->sightings[player->n_sightings++ % N_SIGHTINGS] = hash;
    return false;
}

static isotile_status play(struct player *player, isotile_error *err) {
    const struct script *script = &player->script;
    if (!player->cann->has_graphs || script->n_calls > MOST_CAPTURED_CALLS)
        return make_calls(player, err);
    uint64_t hash = hash_calls(script);
    struct graph *graph = NULL, *oldest = player->graphs;
    for (struct graph *other = player->graphs; other < player->graphs + N_GRAPHS; other++) {
        graph = is_graph_of(other, script, hash) ? other : graph;
        oldest = other->last_use < oldest->last_use ? other : oldest;
    }
    if (!graph && !was_seen(player, hash))
        return make_calls(player, err);
    if (!graph)
        TRY(capture(player, graph = oldest, hash, err));
    graph->last_use = ++player->n_runs;
    return CANN_CALL(player->cann, err, aclmdlRIExecuteAsync, graph->handle,
                     player->stream->handle);
}

isotile_status player_run(struct player *player, const struct op *ops, size_t n_ops, void *scratch,
                          isotile_error *err) {
    struct script *script = &player->script;
    script_begin(script, scratch);
    for (size_t i = 0; i < n_ops; i++)
        lower(script, &ops[i]);
    if (script->has_failed)
        return error_no_memory(err);
    if (script->n_calls == 0)
        return ISOTILE_OK;
    TRY(grow(player, &player->staged, script->staged.size, err));
    if (script->staged.size > 0)
        TRY(ledger_upload(player->stream->ledger, block_data(player->staged.block),
                          script->staged.data, script->staged.size, err));
    return play(player, err);
}
