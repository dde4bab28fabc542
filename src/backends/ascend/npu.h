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

struct npu_entry {
    const struct npu *npu;
    aclrtContext theirs; /* the application's; NULL if the thread had none */
};

struct npu_entry npu_enter(const struct npu *npu);
void npu_leave(const struct npu_entry *entry);

/* Makes the device's context current until the scope ends. The thread may be the application's,
 * whose own context must then be back. If this fails, so does the next call, with the reason. */
#define NPU_ENTER(npu)                                                                             \
    const struct npu_entry entered __attribute__((cleanup(npu_leave))) UNUSED = npu_enter(npu)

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
