#include "handle.h"

#include "base/buf.h"

/* A handle is TAG, a serial number, a slot's index and a kind, from the highest bits down. */
enum {
    KIND_BITS = 4,
    INDEX_BITS = 22,
    SERIAL_BITS = 34,
    TAG = 0xa
};

static const char *const kind_names[N_HANDLE_KINDS] = {
    [HANDLE_CONTEXT] = "context", [HANDLE_STREAM] = "stream",
    [HANDLE_EVENT] = "event",     [HANDLE_PHYSICAL] = "physical memory",
    [HANDLE_GRAPH] = "graph",     [HANDLE_GROUP] = "task group",
    [HANDLE_BINARY] = "binary",   [HANDLE_FUNCTION] = "function",
};

static struct slot {
    uint64_t bits; /* of the latest handle */
    void *object;  /* NULL once that is dead */
    const char *destroyer;
    size_t next_free; /* an index plus one */
} * slots;
static size_t n_slots, capacity, first_free;
static uint64_t n_created;

static unsigned kind_of(uint64_t bits) {
    return bits & ((1u << KIND_BITS) - 1);
}

static size_t index_of(uint64_t bits) {
    return (bits >> KIND_BITS) & ((1u << INDEX_BITS) - 1);
}

static struct slot *slot_of(const void *handle) {
    uint64_t bits = (uintptr_t)handle;
    size_t index = index_of(bits);
    return index < n_slots && slots[index].bits == bits ? &slots[index] : NULL;
}

void *handle_create(enum handle_kind kind, void *object) {
    size_t index;
    if (first_free) {
        index = first_free - 1;
        first_free = slots[index].next_free;
    } else if (n_slots < 1u << INDEX_BITS && ARRAY_RESERVE(slots, capacity, n_slots + 1)) {
        index = n_slots++;
    } else {
        return NULL;
    }
    uint64_t serial = ++n_created % (UINT64_C(1) << SERIAL_BITS);
    uint64_t bits = (((uint64_t)TAG << SERIAL_BITS | serial) << INDEX_BITS | index) << KIND_BITS;
    slots[index] = (struct slot){.bits = bits | kind, .object = object};
    return (void *)(uintptr_t)slots[index].bits; /* NOLINT(performance-no-int-to-ptr) */
}

void handle_destroy(const void *handle, const char *call) {
    struct slot *slot = slot_of(handle);
    if (!slot || !slot->object)
        return;
    *slot = (struct slot){.bits = slot->bits, .destroyer = call, .next_free = first_free};
    first_free = (size_t)(slot - slots) + 1;
}

void *handle_peek(enum handle_kind kind, const void *handle) {
    const struct slot *slot = slot_of(handle);
    return slot && kind_of(slot->bits) == kind ? slot->object : NULL;
}

void *handle_find(enum handle_kind kind, const void *handle, const char *call) {
    void *object = handle_peek(kind, handle);
    if (object)
        return object;
    const struct slot *slot = slot_of(handle);
    const aclError code = ACL_ERROR_RT_INVALID_HANDLE;
    if (!slot)
        npu_error(code, "dead-handle", call, "%p is no live %s", handle, kind_names[kind]);
    else if (kind_of(slot->bits) != kind)
        npu_error(code, "dead-handle", call, "%p is a handle of the kind '%s', and not '%s'",
                  handle, kind_names[kind_of(slot->bits)], kind_names[kind]);
    else
        npu_error(code, "dead-handle", call, "the %s %p was destroyed by %s", kind_names[kind],
                  handle, slot->destroyer);
    return NULL;
}

void *handle_next(enum handle_kind kind, size_t *cursor) {
    while (*cursor < n_slots) {
        const struct slot *slot = &slots[(*cursor)++];
        if (slot->object && kind_of(slot->bits) == kind)
            return slot->object;
    }
    return NULL;
}
