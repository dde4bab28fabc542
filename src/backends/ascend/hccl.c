#include "backends/ascend/hccl.h"

#include "backends/ascend/npu.h"
#include "hccl/hccl.h"
#include "runtime/fabric.h"

#define HCCL_FUNCTIONS(X)                                                                          \
    X(HcclGetRootInfo) X(HcclCommInitRootInfo) X(HcclCommDestroy) X(HcclAlltoAllV)

struct hccl {
    struct fabric base;
#define X(name) __typeof__(name) *(name);
    HCCL_FUNCTIONS(X)
#undef X
};

static struct hccl *as_hccl(struct fabric *fabric) {
    return (struct hccl *)fabric;
}

#define HCCL_CALL(fabric, err, function, ...)                                                      \
    cann_check(&as_npu((fabric)->device)->cann, (aclError)as_hccl(fabric)->function(__VA_ARGS__),  \
               #function, (err))

static isotile_status load(struct fabric *fabric, isotile_error *err) {
    struct cann *cann = &as_npu(fabric->device)->cann;
#define X(name) TRY(cann_find_hccl(cann, #name, (void *)&as_hccl(fabric)->name, err));
    HCCL_FUNCTIONS(X)
#undef X
    return ISOTILE_OK;
}

static isotile_status make_root(struct fabric *fabric, void *root, isotile_error *err) {
    NPU_ENTER(as_npu(fabric->device));
    return HCCL_CALL(fabric, err, HcclGetRootInfo, root);
}

static isotile_status join(struct fabric *fabric, const void *root, isotile_error *err) {
    NPU_ENTER(as_npu(fabric->device));
    return HCCL_CALL(fabric, err, HcclCommInitRootInfo, (uint32_t)fabric->base.n_ranks, root,
                     (uint32_t)fabric->base.rank, &fabric->communicator);
}

static isotile_status exchange(struct fabric *fabric, const void *from, void *to,
                               isotile_error *err) {
    NPU_ENTER(as_npu(fabric->device));
    return HCCL_CALL(fabric, err, HcclAlltoAllV, from, fabric->sent_counts, fabric->sent_offsets,
                     HCCL_DATA_TYPE_INT8, to, fabric->received_counts, fabric->received_offsets,
                     HCCL_DATA_TYPE_INT8, fabric->communicator,
                     as_npu_stream(fabric->stream)->handle);
}

static isotile_status query(struct fabric *fabric, bool *is_idle, isotile_error *err) {
    struct npu *npu = as_npu(fabric->device);
    aclrtStreamStatus status;
    NPU_ENTER(npu);
    TRY(CANN_CALL(&npu->cann, err, aclrtStreamQuery, as_npu_stream(fabric->stream)->handle,
                  &status));
    *is_idle = status == ACL_STREAM_STATUS_COMPLETE;
    return ISOTILE_OK;
}

static void leave(struct fabric *fabric, bool is_idle UNUSED) {
    NPU_ENTER(as_npu(fabric->device));
    as_hccl(fabric)->HcclCommDestroy(fabric->communicator);
}

isotile_status hccl_open(struct device *device, struct collectives *job,
                         struct collectives **collectives, isotile_error *err) {
    static const struct fabric_vendor vendor = {
        "hccl", sizeof(struct hccl), sizeof(HcclRootInfo), load, make_root, join, exchange, query,
        leave};
    return fabric_open(&vendor, device, job, collectives, err);
}
