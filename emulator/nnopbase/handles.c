#include "nnopbase/handles.h"

#include <pthread.h>
#include <stdlib.h>

/* From the top of a handle: the kind, the generation and the slot. */
enum {
    SLOT_BITS = 28,
    GENERATION_BITS = 32,
    FIRST_SLOTS = 256
};

struct slot {
    uint64_t handle; /* the latest, also when the slot is free */
    void *object;    /* NULL when it is free */
    size_t next_free;
};

static struct {
    pthread_mutex_t lock;
    struct slot *slots;
    size_t n_slots, first_free; /* equal when all are taken */
    bool is_inherited;          /* through a fork; the child answers for no leak */
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_table(void) {
    pthread_mutex_lock(&table.lock);
}

static void unlock_table(void) {
    pthread_mutex_unlock(&table.lock);
}

static void resume_in_child(void) {
    table.is_inherited = table.n_slots > 0;
    unlock_table();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_table, unlock_table, resume_in_child);
}

static bool grow(void) {
    size_t n_slots = max_size(2 * table.n_slots, FIRST_SLOTS);
    struct slot *slots =
        n_slots >> SLOT_BITS ? NULL : realloc(table.slots, n_slots * sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = table.n_slots; i < n_slots; i++)
        slots[i] = (struct slot){.next_free = i + 1};
    table.slots = slots;
    table.n_slots = n_slots;
    return true;
}

void *npu_handle_create(enum handle_kind kind, void *object) {
    uint64_t handle = 0;
    pthread_mutex_lock(&table.lock);
    if (table.first_free < table.n_slots || grow()) {
        struct slot *slot = &table.slots[table.first_free];
        uint64_t generation = (uint32_t)((slot->handle >> SLOT_BITS) + 1);
        handle = ((uint64_t)kind << GENERATION_BITS | generation) << SLOT_BITS | table.first_free;
        table.first_free = slot->next_free;
        *slot = (struct slot){handle, object};
    }
    pthread_mutex_unlock(&table.lock);
    return (void *)(uintptr_t)handle; /* NOLINT(performance-no-int-to-ptr) */
}

static void *look_up(enum handle_kind kind, const void *pointer, bool removes) {
    uint64_t handle = (uintptr_t)pointer;
    size_t i = handle & ((1u << SLOT_BITS) - 1);
    if (handle >> (SLOT_BITS + GENERATION_BITS) != kind)
        return NULL;
    pthread_mutex_lock(&table.lock);
    void *object =
        i < table.n_slots && table.slots[i].handle == handle ? table.slots[i].object : NULL;
    if (object && removes) {
        table.slots[i] = (struct slot){handle, NULL, table.first_free};
        table.first_free = i;
    }
    pthread_mutex_unlock(&table.lock);
    return object;
}

void *npu_handle_find(enum handle_kind kind, const void *handle) {
    return look_up(kind, handle, false);
}

void *npu_handle_remove(enum handle_kind kind, const void *handle) {
    return look_up(kind, handle, true);
}

/* This runs after the client's own exit handlers, and before libascendcl goes. */
__attribute__((destructor)) static void report_leaks_at_exit(void) {
    size_t counts[N_HANDLE_KINDS] = {0}, total = 0;
    if (pthread_mutex_trylock(&table.lock))
        return;
    size_t n_slots = table.is_inherited ? 0 : table.n_slots;
    for (size_t i = 0; i < n_slots; i++)
        if (table.slots[i].object) {
            counts[table.slots[i].handle >> (SLOT_BITS + GENERATION_BITS)]++;
            total++;
        }
    if (n_slots && !total) { /* the library may be unloaded from a process that goes on */
        free(table.slots);
        table.slots = NULL;
        table.n_slots = table.first_free = 0;
    }
    pthread_mutex_unlock(&table.lock);
    if (total)
        npu_warning(ACL_ERROR_RT_PARAM_INVALID, "leak", "exit of libnnopbase",
                    "never destroyed: %zu aclTensor, %zu aclScalar, %zu aclIntArray, "
                    "%zu aclTensorList, %zu aclOpExecutor, %zu aclTensorDesc, %zu aclDataBuffer "
                    "and %zu aclopAttr",
                    counts[HANDLE_TENSOR], counts[HANDLE_SCALAR], counts[HANDLE_INT_ARRAY],
                    counts[HANDLE_TENSOR_LIST], counts[HANDLE_EXECUTOR], counts[HANDLE_TENSOR_DESC],
                    counts[HANDLE_DATA_BUFFER], counts[HANDLE_ATTRIBUTES]);
}
