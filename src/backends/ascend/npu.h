/* npu: the back end's own structs, and the parts of its device calls. Private to this folder. */
#pragma once

#include "backends/ascend/script.h"
#include "runtime/allocator.h"

struct npu {
    struct device base;
    struct device_calls calls;
    struct cann cann;
    aclrtContext context;
    struct allocator *allocator; /* for the streams' own buffers */
    char chip[64], kind[96];
};

static inline struct npu *as_npu(struct device *device) {
    return (struct npu *)device;
}

/* Each thread has its own current context, so every call begins with this. */
static inline isotile_status npu_enter(const struct npu *npu, isotile_error *err) {
    return CANN_CALL(&npu->cann, err, aclrtSetCurrentContext, npu->context);
}

struct npu_stream {
    struct stream base;
    aclrtStream handle;
    struct ledger *ledger;
    struct player *player;
};

static inline struct npu_stream *as_npu_stream(struct stream *stream) {
    return (struct npu_stream *)stream;
}

/* Fills in the calls on streams and events. */
void npu_add_stream_calls(struct device_calls *calls);
