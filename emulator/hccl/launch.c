#include "hccl/launch.h"

#include "hccl/elements.h"
#include "runtime/services.h"

#include <pthread.h>
#include <stdlib.h>

struct turn {
    const struct launch *launch; /* NULL unless it is queued */
    bool is_running;
    struct turn *next;
};

struct launch {
    struct comm *comm;
    struct exchange exchange;
    bool is_captured;
    struct turn turn; /* unless captured */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static struct turn *turns, **turns_end = &turns;

static void queue_turn(struct turn *turn) {
    pthread_mutex_lock(&mutex);
    *turns_end = turn;
    turns_end = &turn->next;
    pthread_mutex_unlock(&mutex);
}

static bool need_same_seat(const struct launch *a, const struct launch *b) {
    const struct signature *x = &a->exchange.signature, *y = &b->exchange.signature;
    bool is_pair = collectives[x->kind].is_pair || collectives[y->kind].is_pair;
    return a->comm == b->comm && (!is_pair || (x->kind == y->kind && x->root == y->root));
}

/* A replay lets queued calls wait, for they may be behind it on its own stream. */
static bool must_wait(const struct turn *turn) {
    bool is_earlier = true;
    for (const struct turn *other = turns; other; other = other->next) {
        is_earlier &= other != turn;
        if (need_same_seat(other->launch, turn->launch) &&
            (other->is_running || (is_earlier && !turn->launch->is_captured)))
            return true;
    }
    return false;
}

static void await_turn(struct turn *turn) {
    pthread_mutex_lock(&mutex);
    while (must_wait(turn))
        pthread_cond_wait(&turn_ended, &mutex);
    turn->is_running = true;
    pthread_mutex_unlock(&mutex);
}

/* Does nothing if the turn has ended already. */
static void end_turn(struct turn *turn) {
    pthread_mutex_lock(&mutex);
    struct turn **link = &turns;
    while (turn->launch && *link != turn)
        link = &(*link)->next;
    if (turn->launch && !(*link = turn->next))
        turns_end = link;
    turn->launch = NULL;
    pthread_cond_broadcast(&turn_ended);
    pthread_mutex_unlock(&mutex);
}

static aclError run(void *payload) {
    struct launch *launch = payload;
    struct turn replay = {launch}, *turn = launch->is_captured ? &replay : &launch->turn;
    if (launch->is_captured && launch->comm->is_destroyed)
        return npu_error(ACL_ERROR_RT_INVALID_HANDLE, "dead-handle",
                         collectives[launch->exchange.signature.kind].name,
                         "a graph runs after HcclCommDestroy of its communicator");
    if (launch->is_captured)
        queue_turn(turn);
    await_turn(turn);
    aclError error = exchange_run(&launch->comm->board, &launch->exchange);
    end_turn(turn);
    return error;
}

static void release(void *payload) {
    struct launch *launch = payload;
    end_turn(&launch->turn);
    comm_release(launch->comm);
    free(launch);
}

/* Adds one access for each run of pieces that repeat or adjoin, and returns the new end. */
static struct npu_access *list_accesses(struct npu_access *end, struct npu_access buffer,
                                        const struct piece *pieces) {
    const struct npu_access *first = end;
    for (size_t i = 0; i < BOARD_MAX_RANKS; i++) {
        int64_t offset = (int64_t)pieces[i].offset, count = (int64_t)pieces[i].count;
        if (count == 0 || (end > first && end[-1].offset == offset && end[-1].shape[0] == count))
            continue;
        if (end > first && end[-1].offset + end[-1].shape[0] == offset) {
            end[-1].shape[0] += count;
            continue;
        }
        buffer.offset = offset;
        buffer.shape[0] = count;
        *end++ = buffer;
    }
    return end;
}

static bool is_capturing(aclrtStream stream) {
    aclmdlRICaptureStatus status;
    aclmdlRI graph;
    return aclmdlRICaptureGetInfo(stream, &status, &graph) == ACL_SUCCESS &&
           status != ACL_MODEL_RI_CAPTURE_STATUS_NONE;
}

HcclResult launch_exchange(struct comm *comm, const struct exchange *exchange, aclrtStream stream) {
    const char *call = collectives[exchange->signature.kind].name;
    struct launch *launch = malloc(sizeof *launch);
    if (!launch) {
        comm_release(comm);
        return REFUSE(HCCL_E_MEMORY, call, "out of host memory");
    }
    *launch = (struct launch){comm, *exchange, is_capturing(stream)};
    if (!launch->is_captured) {
        launch->turn.launch = launch;
        queue_turn(&launch->turn);
    }

    uint32_t bits = 8 * (uint32_t)element_types[exchange->signature.type].size_bytes;
    struct npu_access send = {"send", exchange->send, bits, 1, .strides = {1}};
    struct npu_access recv = {"recv", exchange->recv, bits, 1, .strides = {1}, .is_written = true};
    struct npu_access accesses[2 * BOARD_MAX_RANKS];
    struct npu_access *end = list_accesses(accesses, send, exchange->sent);
    end = list_accesses(end, recv, exchange->received);
    struct npu_work work = {
        .call = call,
        .accesses = accesses,
        .n_accesses = (size_t)(end - accesses),
        .run = run,
        .release = release,
        .payload = launch,
    };
    aclError error = npu_enqueue(stream, &work);
    return error == ACL_SUCCESS                      ? HCCL_SUCCESS
           : error == ACL_ERROR_RT_MEMORY_ALLOCATION ? HCCL_E_MEMORY
                                                     : HCCL_E_PARA;
}
