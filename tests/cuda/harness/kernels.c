/* Modules, launches and graphs, within the limits of sm_86, which are the tightest. */
#include "backends/cuda/kernels/simt.h"
#include "base/buf.h"
#include "cuda/harness/harness.h"

#include <stdlib.h>

#define FATBIN_MAGIC 0xba55ed50u

enum {
    USUAL_SHARED_BYTES = 48 << 10,
    OPT_IN_SHARED_BYTES = 99 << 10,
    MOST_GRID_Y = 65535
};

_Static_assert(sizeof(struct arguments) <= 4096, "a kernel's parameters are limited");

struct CUfunc_st {
    const char *name;
    void (*kernel)(const struct arguments *args);
    const unsigned *bounds;
    unsigned shared_limit;
};

struct CUmod_st {
    struct CUfunc_st functions[KERNEL_COUNT];
};

struct CUgraph_st {
    struct grid *nodes;
    size_t count, capacity;
};

struct CUgraphExec_st {
    size_t count;
    struct grid nodes[];
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
#define X(name) {"kernel_" #name, kernel_##name, kernel_##name##_bounds, USUAL_SHARED_BYTES},
    static const struct CUmod_st all = {{EACH_KERNEL(X)}};
#undef X
    ENTER;
    RULE((uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FATBIN_MAGIC,
         "the image is no fatbin");
    RULE(*module = malloc(sizeof all), "there is no memory");
    **module = all;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER;
    free(hmod);
    return harness_fault;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ENTER;
    for (*hfunc = hmod->functions; *hfunc < hmod->functions + KERNEL_COUNT; ++*hfunc)
        if (strcmp((*hfunc)->name, name) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    ENTER;
    RULE(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= OPT_IN_SHARED_BYTES,
         "not every chip lets a kernel have that");
    hfunc->shared_limit = (unsigned)value;
    return CUDA_SUCCESS;
}

static void check_operand(const struct grid *grid, const struct tensor *tensor) {
    RULE(!tensor->data || is_device_memory(tensor->data, 0), "%s: an operand is not on the device",
         grid->name);
}

static bool run_kernel(void *argument) {
    static long n_kernels;
    const struct grid *grid = argument;
    if (++n_kernels == harness_setting("HARNESS_FAULT", 0))
        harness_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (harness_fault)
        return true;
    for (size_t i = 0; i < OP_MAX_INPUTS + OP_MAX_OUTPUTS; i++)
        check_operand(grid, i < OP_MAX_INPUTS ? &grid->arguments.op.in[i]
                                              : &grid->arguments.op.out[i - OP_MAX_INPUTS]);
    run_grid(grid);
    return true;
}

static struct grid grid_of(const CUDA_KERNEL_NODE_PARAMS *p) {
    const struct CUfunc_st *function = p->func;
    RULE(p->gridDimX >= 1 && p->gridDimX <= INT32_MAX && p->gridDimY >= 1 &&
             p->gridDimY <= MOST_GRID_Y && p->gridDimZ == 1,
         "%s: the grid cannot be %u by %u", function->name, p->gridDimX, p->gridDimY);
    RULE(p->blockDimX >= WARP && p->blockDimX % WARP == 0 && p->blockDimX <= function->bounds[0] &&
             p->blockDimY == 1 && p->blockDimZ == 1,
         "%s: a block cannot have %u threads", function->name, p->blockDimX);
    RULE(p->sharedMemBytes <= function->shared_limit,
         "%s: a block cannot have %u bytes of shared memory", function->name, p->sharedMemBytes);
    RULE(p->kernelParams && !p->extra, "%s: it needs its one parameter", function->name);
    return (struct grid){function->kernel,
                         function->name,
                         p->gridDimX,
                         p->gridDimY,
                         p->blockDimX,
                         p->sharedMemBytes,
                         *(const struct arguments *)p->kernelParams[0]};
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    ENTER;
    struct grid grid =
        grid_of(&(CUDA_KERNEL_NODE_PARAMS){f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
                                           blockDimZ, sharedMemBytes, kernelParams, extra});
    harness_count(COUNT_LAUNCHES, 1);
    return stream_push(hStream, run_kernel, &grid, sizeof grid);
}

/* ---- Graphs, which must be chains ---- */

static CUgraphNode node_handle(CUgraph graph, size_t index) {
    return pointer_to((uintptr_t)graph + index);
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags) {
    ENTER;
    RULE(flags == 0 && (*phGraph = calloc(1, sizeof **phGraph)), "a graph cannot be made");
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    ENTER;
    free(hGraph->nodes);
    free(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
    ENTER;
    RULE(hGraph->count == 0
             ? numDependencies == 0
             : numDependencies == 1 && dependencies[0] == node_handle(hGraph, hGraph->count - 1),
         "a node does not wait for the one before it");
    RULE(ARRAY_RESERVE(hGraph->nodes, hGraph->capacity, hGraph->count + 1), "there is no memory");
    hGraph->nodes[hGraph->count] = grid_of(nodeParams);
    *phGraphNode = node_handle(hGraph, hGraph->count++);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags UNUSED) {
    ENTER;
    CUgraphExec made = *phGraphExec = malloc(sizeof *made + hGraph->count * sizeof *made->nodes);
    RULE(made, "there is no memory");
    for (made->count = 0; made->count < hGraph->count; made->count++)
        made->nodes[made->count] = hGraph->nodes[made->count];
    harness_count(COUNT_GRAPHS, 1);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER;
    harness_count(COUNT_REPLAYS, 1);
    for (size_t i = 0; i < hGraphExec->count; i++)
        stream_push(hStream, run_kernel, &hGraphExec->nodes[i], sizeof *hGraphExec->nodes);
    return harness_fault;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    ENTER;
    free(hGraphExec);
    return CUDA_SUCCESS;
}
