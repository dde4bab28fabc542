#include "graph.h"

#include "base/buf.h"
#include "checker.h"
#include "handle.h"
#include "settings.h"

#include <stdlib.h>

static struct program *program_create(size_t capacity) {
    struct program *program = calloc(1, sizeof *program);
    if (!program || !ARRAY_RESERVE(program->tasks, program->capacity, max_size(capacity, 1))) {
        free(program);
        return NULL;
    }
    program->n_references = 1;
    return program;
}

struct program *program_retain(struct program *program) {
    program->n_references++;
    return program;
}

void program_release(struct program *program) {
    if (!program || --program->n_references > 0)
        return;
    for (size_t i = 0; i < program->n_tasks; i++)
        task_release(program->tasks[i]);
    free(program->tasks);
    free(program);
}

struct graph *graph_create(void) {
    struct graph *graph = calloc(1, sizeof *graph);
    if (graph && (graph->program = program_create(0)) &&
        (graph->handle = handle_create(HANDLE_GRAPH, graph)))
        return graph;
    if (graph)
        program_release(graph->program);
    free(graph);
    return NULL;
}

void graph_destroy(struct graph *graph, const char *call) {
    struct group *group;
    for (size_t cursor = 0; (group = handle_next(HANDLE_GROUP, &cursor));) {
        if (group->graph == graph) {
            handle_destroy(group->handle, call);
            free(group);
        }
    }
    handle_destroy(graph->handle, call);
    program_release(graph->program);
    free(graph->nodes);
    free(graph->links);
    free(graph);
}

static bool precedes(const struct node *a, const struct node *b) {
    return a->clock.ticks[a->lane] <= b->clock.ticks[a->lane];
}

aclError graph_check_races(const struct graph *graph, size_t index, const struct task *task,
                           const char *call) {
    if (graph->n_lanes == 1 || !settings_is_checking())
        return ACL_SUCCESS;
    const struct node *node = &graph->nodes[index];
    for (size_t i = 0; i < graph->program->n_tasks; i++) {
        const struct node *other = &graph->nodes[i];
        if (!precedes(other, node) && !precedes(node, other))
            ACL_TRY(checker_compare(task, graph->lanes[node->lane].stream->name,
                                    graph->program->tasks[i],
                                    graph->lanes[other->lane].stream->name, call));
    }
    return ACL_SUCCESS;
}

aclError graph_append(struct graph *graph, size_t lane, struct task *task) {
    struct program *program = graph->program;
    size_t index = program->n_tasks;
    if (!ARRAY_RESERVE(program->tasks, program->capacity, index + 1) ||
        !ARRAY_RESERVE(graph->nodes, graph->node_capacity, index + 1))
        return finding_no_memory(task->call);
    struct node *node = &graph->nodes[index];
    *node = (struct node){lane, graph->lanes[lane].clock};
    node->clock.ticks[lane]++;
    ACL_TRY(graph_check_races(graph, index, task, task->call));
    graph->lanes[lane].clock = node->clock;
    task->is_captured = true;
    program->tasks[program->n_tasks++] = task_retain(task);
    return ACL_SUCCESS;
}

aclError graph_link(struct graph *graph, aclrtEvent event, bool is_recorded, const char *call) {
    if (!ARRAY_RESERVE(graph->links, graph->link_capacity, graph->n_links + 1))
        return finding_no_memory(call);
    graph->links[graph->n_links++] = (struct link){event, is_recorded};
    return ACL_SUCCESS;
}

aclError graph_unshare(struct graph *graph, const char *call) {
    struct program *shared = graph->program;
    if (shared->n_references == 1)
        return ACL_SUCCESS;
    struct program *own = program_create(shared->n_tasks);
    if (!own)
        return finding_no_memory(call);
    for (; own->n_tasks < shared->n_tasks; own->n_tasks++)
        own->tasks[own->n_tasks] = task_retain(shared->tasks[own->n_tasks]);
    graph->program = own;
    program_release(shared);
    return ACL_SUCCESS;
}
