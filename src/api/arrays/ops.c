/* The handle of the array operators: their kernels, threads and workspace. */
#include "api/arrays/call.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/dispatch.h"
#include "base/system.h"

#include <stdlib.h>

/* A larger workspace goes back to the system after its call. */
static const size_t most_kept_bytes = (size_t)256 << 20;

isotile_status isotile_ops_open(const isotile_ops_options *given, isotile_ops **out,
                                isotile_error *err) {
    *out = NULL;
    isotile_ops_options options = {0};
    const struct cpu_kernels *kernels;
    TRY(api_read_struct(&options, sizeof options, given, err));
    TRY(cpu_find_kernels(options.isa, &kernels, err));
    isotile_ops *ops = calloc(1, sizeof *ops);
    if (!ops)
        return error_no_memory(err);
    ops->kernels = kernels;
    pthread_mutex_init(&ops->turn, NULL);
    size_t n_threads =
        options.n_threads ? options.n_threads : min_size(system_core_count(), POOL_MAX_THREADS);
    isotile_status status = pool_create(n_threads, &ops->pool, err);
    if (status == ISOTILE_OK)
        *out = ops;
    else
        isotile_ops_close(ops);
    return status;
}

static void release_workspace(isotile_ops *ops) {
    if (ops->workspace)
        system_unmap_pages(ops->workspace, ops->workspace_bytes);
    ops->workspace = NULL;
    ops->workspace_bytes = 0;
}

void isotile_ops_close(isotile_ops *ops) {
    if (!ops)
        return;
    pool_destroy(ops->pool);
    release_workspace(ops);
    pthread_mutex_destroy(&ops->turn);
    free(ops);
}

const char *isotile_ops_isa(const isotile_ops *ops) {
    return ops->kernels ? ops->kernels->isa : cpu_isa_name(0);
}

size_t isotile_ops_threads(const isotile_ops *ops) {
    return pool_size(ops->pool);
}

isotile_status ops_begin_turn(isotile_ops *ops, size_t n_bytes, fpenv *callers,
                              isotile_error *err) {
    pthread_mutex_lock(&ops->turn);
    if (n_bytes > ops->workspace_bytes) {
        release_workspace(ops);
        size_t n_mapped = round_up(n_bytes, HUGE_PAGE_BYTES);
        ops->workspace = system_map_pages(n_mapped);
        ops->workspace_bytes = ops->workspace ? n_mapped : 0;
    }
    if (n_bytes > ops->workspace_bytes) {
        pthread_mutex_unlock(&ops->turn);
        return error_set(err, ISOTILE_ERR_MEMORY, "out of memory for %s of scratch",
                         human_size(n_bytes).text);
    }
    *callers = fpenv_enter();
    return ISOTILE_OK;
}

void ops_end_turn(isotile_ops *ops, fpenv callers) {
    fpenv_leave(callers);
    if (ops->workspace_bytes > most_kept_bytes)
        release_workspace(ops);
    pthread_mutex_unlock(&ops->turn);
}

isotile_status call_launch(isotile_ops *ops, const struct op *op, isotile_error *err) {
    fpenv callers;
    TRY(ops_begin_turn(ops, cpu_workspace_bytes(ops->kernels, op, pool_size(ops->pool)), &callers,
                       err));
    cpu_run(ops->kernels, op, ops->pool, ops->workspace);
    ops_end_turn(ops, callers);
    return ISOTILE_OK;
}
