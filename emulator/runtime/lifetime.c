/* The start and end of the runtime's use, and what has leaked by then.
 *
 * Several users may share a process without knowing of each other. So nothing needs aclInit, and
 * aclFinalize destroys nothing, and looks for leaks only once it has matched every aclInit. */
#include "acl/acl.h"
#include "base/buf.h"
#include "binary.h"
#include "capture.h"
#include "event.h"
#include "handle.h"
#include "settings.h"
#include "space.h"
#include "timeline.h"

#include <unistd.h>

static size_t n_users;
static bool was_finalized; /* and not initialised again */

/* These say whether a client should have destroyed the object. A reset lets it off. */

static bool is_leaked_context(const void *object) {
    const struct context *context = object;
    return !context->is_default && !device_was_reset(context->origin);
}

static bool is_leaked_stream(const void *object) {
    const struct stream *stream = object;
    return !stream->is_default && !device_was_reset(stream->origin);
}

static bool is_leaked_event(const void *object) {
    return !device_was_reset(((const struct event *)object)->origin);
}

static bool is_leaked_graph(const void *object) {
    return !device_was_reset(((const struct graph *)object)->origin);
}

static bool is_leaked_binary(const void *object) {
    return !device_was_reset(((const struct binary *)object)->origin);
}

static const struct leak_kind {
    enum handle_kind kind;
    const char *noun;
    bool (*is_leaked)(const void *object);
} leak_kinds[] = {
    {HANDLE_CONTEXT, "context", is_leaked_context},     {HANDLE_STREAM, "stream", is_leaked_stream},
    {HANDLE_EVENT, "event", is_leaked_event},           {HANDLE_GRAPH, "graph", is_leaked_graph},
    {HANDLE_BINARY, "loaded kernel", is_leaked_binary},
};

static void list_count(struct buf *list, size_t count, const char *noun) {
    if (count > 0)
        buf_printf(list, "%s%zu %s%s", list->size ? ", " : "", count, noun, count > 1 ? "s" : "");
}

static void list_blocks(struct buf *list) {
    size_t count = 0;
    const struct block *block, *largest = NULL;
    for (size_t cursor = 0; (block = space_next(&cursor));) {
        if (device_was_reset(block->origin))
            continue;
        count++;
        if (!largest || block->n_bytes > largest->n_bytes)
            largest = block;
    }
    list_count(list, count, "allocation");
    if (largest)
        buf_printf(list, ", of which the largest is %s", block_name(largest).text);
}

static aclError report_leaks(const char *call) {
    struct buf list = {0};
    for (size_t i = 0; i < COUNT_OF(leak_kinds); i++) {
        size_t count = 0;
        const void *object;
        for (size_t cursor = 0; (object = handle_next(leak_kinds[i].kind, &cursor));)
            count += leak_kinds[i].is_leaked(object);
        list_count(&list, count, leak_kinds[i].noun);
    }
    list_blocks(&list);
    aclError code = list.size ? npu_warning(ACL_ERROR_RT_PARAM_INVALID, "leak", call,
                                            "never released: %s", list.data)
                              : ACL_SUCCESS;
    buf_free(&list);
    return code;
}

aclError aclInit(const char *config_path UNUSED) {
    ENTER(__func__);
    was_finalized = false;
    if (n_users++ == 0)
        return ACL_SUCCESS;
    finding_set_recent("aclInit was called before; this does no harm");
    return ACL_ERROR_REPEAT_INITIALIZE;
}

aclError aclFinalize(void) {
    ENTER(__func__);
    if (n_users > 1) {
        n_users--;
        return ACL_SUCCESS;
    }
    ACL_TRY(capture_forbid_on_thread(__func__));
    n_users = 0;
    was_finalized = true;
    struct vclock clock;
    clock.n = 0;
    const struct stream *stream;
    for (size_t cursor = 0; (stream = stream_next(&cursor));)
        vclock_join(&clock, &stream->clock);
    aclError fault = stream_synchronize(&clock, __func__);
    timeline_flush();
    ACL_TRY(fault);
    return n_users == 0 ? report_leaks(__func__) : ACL_SUCCESS;
}

/* This runs after the client's own exit handlers and destructors. */
__attribute__((destructor)) static void report_leaks_at_exit(void) {
    if (settings_get()->process != getpid())
        return;
    lock_take();
    if (!was_finalized)
        report_leaks("exit");
    lock_drop();
}
