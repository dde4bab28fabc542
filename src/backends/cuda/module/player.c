#include "backends/cuda/module/player.h"

#include "backends/cuda/module/lower.h"
#include "backends/cuda/module/staging.h"

#include <stdlib.h>

enum {
    MOST_RUNS = 64,
    SHORTEST_RUN = 4, /* below it, a graph saves nothing */
    /* A longer step hides its launches anyway, and seldom comes again. */
    MOST_GRAPH_ROWS = 256
};

/* Its operators were staged, and decide all that is launched. */
struct run {
    struct op *ops;
    size_t n_ops;
    void *workspace;
    CUgraphExec graph; /* NULL until it comes again */
    uint64_t last_use;
};

struct player {
    struct gpu_stream *stream;
    struct staging staging;
    struct launches launches;
    struct run runs[MOST_RUNS];
    uint64_t n_uses;
};

struct player *player_create(struct gpu_stream *stream) {
    struct player *player = calloc(1, sizeof *player);
    if (player)
        player->stream = stream;
    return player;
}

/* The driver frees a graph that is still running once it is done. */
static void forget(struct player *player, struct run *run) {
    if (run->graph)
        driver_of(&player->stream->base)->cuGraphExecDestroy(run->graph);
    free(run->ops);
    *run = (struct run){0};
}

void player_destroy(struct player *player) {
    if (!player)
        return;
    for (size_t i = 0; i < MOST_RUNS; i++)
        forget(player, &player->runs[i]);
    staging_free(&player->staging);
    free(player->launches.items);
    free(player);
}

/* Gives the staged run if it has come before. Otherwise it takes the place of the oldest. */
static struct run *recall(struct player *player, void *workspace) {
    const struct staging *staging = &player->staging;
    size_t n_bytes = staging->n_ops * sizeof *staging->ops;
    if (staging->n_ops < SHORTEST_RUN || staging->ops->in[0].shape[0] > MOST_GRAPH_ROWS)
        return NULL;
    struct run *oldest = player->runs;
    for (struct run *run = player->runs; run < player->runs + MOST_RUNS; run++) {
        if (run->n_ops == staging->n_ops && run->workspace == workspace &&
            memcmp(run->ops, staging->ops, n_bytes) == 0) {
            run->last_use = ++player->n_uses;
            return run;
        }
        oldest = run->last_use < oldest->last_use ? run : oldest;
    }
    forget(player, oldest);
    struct op *ops = malloc(n_bytes);
    if (ops)
        *oldest = (struct run){memcpy(ops, staging->ops, n_bytes), staging->n_ops, workspace, NULL,
                               ++player->n_uses};
    return NULL;
}

static isotile_status lower_staged(struct player *player, void *workspace, isotile_error *err) {
    player->launches.count = 0;
    player->launches.failed = false;
    for (size_t i = 0; i < player->staging.n_ops; i++) {
        const struct op *op = &player->staging.ops[i];
        if (!lower_is_possible(op))
            return error_set(
                err, ISOTILE_ERR_UNSUPPORTED,
                "CUDA has no kernel for the operator \"%s\" with these sizes; use --device cpu",
                op_table[op->kind].name);
        lower(op, workspace, &player->launches);
    }
    return player->launches.failed ? error_no_memory(err) : ISOTILE_OK;
}

static isotile_status launch_each(const struct player *player, isotile_error *err) {
    struct gpu *gpu = as_gpu(player->stream->base.device);
    for (size_t i = 0; i < player->launches.count; i++) {
        struct launch *launch = &player->launches.items[i];
        TRY(CUDA_CALL(&gpu->driver, err, cuLaunchKernel, gpu->kernels[launch->kernel],
                      launch->grid_x, launch->grid_y, 1, launch->n_threads, 1, 1,
                      launch->shared_bytes, player->stream->handle, (void *[]){&launch->arguments},
                      NULL));
    }
    return ISOTILE_OK;
}

/* The nodes are added by hand. Capturing a stream would forbid calls that other threads make. */
static isotile_status chain_nodes(const struct player *player, CUgraph graph,
                                  CUgraphExec *executable, isotile_error *err) {
    struct gpu *gpu = as_gpu(player->stream->base.device);
    CUgraphNode last = NULL, next;
    for (size_t i = 0; i < player->launches.count; i++, last = next) {
        struct launch *launch = &player->launches.items[i];
        CUDA_KERNEL_NODE_PARAMS params = {gpu->kernels[launch->kernel],
                                          launch->grid_x,
                                          launch->grid_y,
                                          1,
                                          launch->n_threads,
                                          1,
                                          1,
                                          launch->shared_bytes,
                                          (void *[]){&launch->arguments}};
        TRY(CUDA_CALL(&gpu->driver, err, cuGraphAddKernelNode, &next, graph, last ? &last : NULL,
                      last ? 1 : 0, &params));
    }
    return CUDA_CALL(&gpu->driver, err, cuGraphInstantiateWithFlags, executable, graph, 0);
}

/* A graph takes device memory. Without one, the kernels are just launched as before. */
static void make_graph(const struct player *player, struct run *run) {
    const struct driver *driver = driver_of(&player->stream->base);
    CUgraph graph;
    CUgraphExec executable = NULL;
    if (driver->cuGraphCreate(&graph, 0) != CUDA_SUCCESS)
        return;
    if (chain_nodes(player, graph, &executable, NULL) == ISOTILE_OK)
        run->graph = executable;
    driver->cuGraphDestroy(graph);
}

/* A graph's first launch uploads it, for which there may be no room. */
static isotile_status replay(struct player *player, struct run *run, isotile_error *err) {
    const struct driver *driver = driver_of(&player->stream->base);
    CUresult result = driver->cuGraphLaunch(run->graph, player->stream->handle);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return driver_check(driver, result, "cuGraphLaunch", err);
    TRY(lower_staged(player, run->workspace, err));
    forget(player, run);
    return launch_each(player, err);
}

isotile_status player_run(struct player *player, const struct op *ops, size_t n_ops,
                          void *workspace, isotile_error *err) {
    struct gpu_stream *stream = player->stream;
    TRY(staging_begin(&player->staging, stream, ops, n_ops, err));
    struct run *run = recall(player, workspace);
    if (!run || !run->graph)
        TRY(lower_staged(player, workspace, err));
    if (run && !run->graph)
        make_graph(player, run);
    TRY(run && run->graph ? replay(player, run, err) : launch_each(player, err));
    return staging_end(&player->staging, stream, err);
}
