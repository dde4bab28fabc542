/* The rules about memory, handles and contexts. */
#include "emulator/rules.h"

static aclError freed_memory_is_used(bool is_wrong) {
    char *x = new_memory(KIB);
    OK(aclrtFree(x));
    char *y = new_memory(KIB);
    return fill_async(is_wrong ? x : y, 1, KIB, new_stream());
}

static aclError freed_memory_is_replayed(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    begin_capture(a);
    OK(fill_async(x, 1, KIB, a));
    aclmdlRI graph = end_capture(a);
    OK(aclrtFree(is_wrong ? x : y));
    return aclmdlRIExecuteAsync(graph, a);
}

static aclError unmapped_memory_is_replayed(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_addresses(4 * MIB);
    OK(aclrtMapMem(x, 2 * MIB, 0, new_physical(2 * MIB), 0));
    OK(aclrtMapMem(x + 2 * MIB, 2 * MIB, 0, new_physical(2 * MIB), 0));
    begin_capture(a);
    OK(fill_async(x + 2 * MIB - 8, 1, 16, a));
    aclmdlRI graph = end_capture(a);
    OK(aclrtUnmapMem(x + 2 * MIB));
    if (!is_wrong)
        OK(aclrtMapMem(x + 2 * MIB, 2 * MIB, 0, new_physical(2 * MIB), 0));
    return aclmdlRIExecuteAsync(graph, a);
}

static aclError padding_is_exceeded(bool is_wrong) {
    void *x;
    OK(aclrtMalloc(&x, 33, ACL_MEM_MALLOC_HUGE_FIRST));
    return aclrtMemset(x, KIB, 0, is_wrong ? 97 : 96);
}

static aclError address_is_in_no_allocation(bool is_wrong) {
    return aclrtMemset(new_memory(KIB) + (is_wrong ? 2 * KIB : 0), 1, 0, 1);
}

static aclError memory_is_freed_twice(bool is_wrong) {
    char *x = new_memory(KIB);
    if (is_wrong)
        OK(aclrtFree(x));
    return aclrtFree(x);
}

static aclError wrong_call_frees(bool is_wrong) {
    return (is_wrong ? aclrtFree : aclrtFreeHost)(new_pinned(KIB));
}

static aclError middle_is_freed(bool is_wrong) {
    return aclrtFree(new_memory(KIB) + (is_wrong ? 512 : 0));
}

static aclError free_has_work_pending(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(MIB);
    unsigned char *pinned = new_pinned(MIB);
    OK(aclrtMemcpyAsync(pinned, MIB, x, MIB, ACL_MEMCPY_DEVICE_TO_HOST, a));
    if (!is_wrong)
        OK(aclrtSynchronizeStream(a));
    aclError code = aclrtFree(x);
    EXPECT(code != ACL_SUCCESS || pinned[MIB - 1] == 0xff);
    return code;
}

static aclError unmap_has_work_pending(bool is_wrong) {
    char *x = new_addresses(4 * MIB);
    OK(aclrtMapMem(x, 2 * MIB, 0, new_physical(2 * MIB), 0));
    OK(aclrtMapMem(x + 2 * MIB, 2 * MIB, 0, new_physical(2 * MIB), 0));
    OK(fill_async(x, 1, KIB, new_stream()));
    return aclrtUnmapMem(is_wrong ? x : x + 2 * MIB);
}

static aclError copy_has_the_wrong_kind(bool is_wrong) {
    char host[8] = {0};
    return aclrtMemcpy(new_memory(KIB), 8, host, 8,
                       is_wrong ? ACL_MEMCPY_DEVICE_TO_HOST : ACL_MEMCPY_HOST_TO_DEVICE);
}

static aclError count_exceeds_the_maximum(bool is_wrong) {
    char host[8] = {0};
    return aclrtMemcpy(new_memory(KIB), is_wrong ? 7 : 8, host, 8, ACL_MEMCPY_HOST_TO_DEVICE);
}

static aclError async_copy_is_pageable(bool is_wrong) {
    unsigned char host[8] = {0};
    aclError code = aclrtMemcpyAsync(is_wrong ? host : new_pinned(8), 8, new_memory(KIB), 8,
                                     ACL_MEMCPY_DEVICE_TO_HOST, new_stream());
    EXPECT(!is_wrong || code != ACL_SUCCESS || host[7] == 0xff);
    return code;
}

static aclError async_copy_is_misaligned(bool is_wrong) {
    return copy_async(new_memory(KIB) + (is_wrong ? 32 : 64), new_memory(KIB), 8, new_stream());
}

static aclError destroyed_stream_is_used(bool is_wrong) {
    aclrtStream old = new_stream();
    OK(aclrtDestroyStream(old));
    aclrtStream successor = new_stream();
    return aclrtSynchronizeStream(is_wrong ? old : successor);
}

static aclError event_is_taken_for_a_stream(bool is_wrong) {
    aclrtStream stream = new_stream();
    aclrtEvent event = new_event();
    return aclrtRecordEvent(event, is_wrong ? event : stream);
}

static aclError device_does_not_exist(bool is_wrong) {
    return aclrtSetDevice(is_wrong ? 2 : 1);
}

static aclError context_is_gone(bool is_wrong) {
    void *x;
    OK(aclrtDestroyContext(new_context(0)));
    if (!is_wrong)
        OK(aclrtSetDevice(0));
    return aclrtMalloc(&x, KIB, ACL_MEM_MALLOC_HUGE_FIRST);
}

static aclError stream_is_destroyed_in_another_context(bool is_wrong) {
    aclrtStream a = new_stream();
    if (is_wrong)
        new_context(0);
    return aclrtDestroyStream(a);
}

static aclError copy_uses_a_foreign_stream(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB);
    OK(aclrtSetDevice(is_wrong ? 1 : 0));
    return copy_async(x, x + 512, 64, a);
}

static aclError event_uses_a_foreign_stream(bool is_wrong) {
    aclrtStream a = new_stream();
    if (is_wrong)
        new_context(0);
    return aclrtRecordEvent(new_event(), a);
}

static aclError peer_access_goes_the_other_way(bool is_wrong) {
    char *x = new_memory(KIB);
    OK(aclrtDeviceEnablePeerAccess(1, 0));
    OK(aclrtSetDevice(1));
    if (!is_wrong)
        OK(aclrtDeviceEnablePeerAccess(0, 0));
    return copy_async(new_memory(KIB), x, KIB, new_stream());
}

static aclError synchronous_copy_lacks_peer_access(bool is_wrong) {
    char *x = new_memory(KIB);
    OK(aclrtSetDevice(1));
    if (!is_wrong)
        OK(aclrtDeviceEnablePeerAccess(0, 0));
    return aclrtMemcpy(x, KIB, new_memory(KIB), KIB, ACL_MEMCPY_DEVICE_TO_DEVICE);
}

static aclError peer_access_is_enabled_twice(bool is_wrong) {
    OK(aclrtDeviceEnablePeerAccess(1, 0));
    if (!is_wrong)
        OK(aclrtDeviceDisablePeerAccess(1));
    return aclrtDeviceEnablePeerAccess(1, 0);
}

static aclError device_is_its_own_peer(bool is_wrong) {
    return aclrtDeviceEnablePeerAccess(is_wrong ? 0 : 1, 0);
}

static aclError stream_outlives_a_reset(bool is_wrong) {
    aclrtStream a = new_stream();
    OK(aclrtResetDevice(is_wrong ? 0 : 1));
    return aclrtDestroyStream(a);
}

static aclError memory_outlives_a_reset(bool is_wrong) {
    char *x = new_memory(KIB);
    OK(aclrtResetDevice(is_wrong ? 0 : 1));
    return aclrtFree(x);
}

static aclError objects_leak(bool is_wrong) {
    OK(aclInit(NULL));
    char *x = new_memory(KIB);
    aclrtEvent event = new_event();
    if (!is_wrong) {
        OK(aclrtFree(x));
        OK(aclrtDestroyEvent(event));
    }
    return aclFinalize();
}

static aclError async_copy_overlaps(bool is_wrong) {
    char *x = new_memory(KIB);
    return copy_async(x + 256, x, 256 + is_wrong, new_stream());
}

static aclError synchronous_copy_overlaps(bool is_wrong) {
    char *x = new_memory(KIB);
    return aclrtMemcpy(x, KIB, x + 256, 256 + is_wrong, ACL_MEMCPY_DEVICE_TO_DEVICE);
}

static const struct rule_case rows[] = {
    {CLIENT(freed_memory_is_used), "use-after-free", ERROR, 107000, {"aclrtFree", "allocation 1 "}},
    {CLIENT(freed_memory_is_replayed), "use-after-free", ERROR, 107000, {"aclrtMemsetAsync"}},
    {CLIENT(unmapped_memory_is_replayed), "unmapped", ERROR, 107000, {"byte 2097152"}},
    {CLIENT(padding_is_exceeded), "out-of-range", ERROR, 107000, {"0 to 96", "96 bytes"}},
    {CLIENT(address_is_in_no_allocation), "bad-address", ERROR, 107000},
    {CLIENT(memory_is_freed_twice), "double-free", ERROR, 107000, {"allocation 1 "}},
    {CLIENT(wrong_call_frees), "bad-free", ERROR, 107000, {"aclrtFreeHost"}},
    {CLIENT(middle_is_freed), "bad-free", ERROR, 107000},
    {CLIENT(free_has_work_pending), "free-pending", WARNING, 107000, {"aclrtMemcpyAsync"}},
    {CLIENT(unmap_has_work_pending), "free-pending", WARNING, 107000, {"stream 0"}},
    {CLIENT(copy_has_the_wrong_kind), "copy-kind", ERROR, 100000},
    {CLIENT(count_exceeds_the_maximum), "copy-size", ERROR, 100000},
    {CLIENT(async_copy_is_pageable), "pageable-copy", WARNING, 107000},
    {CLIENT(async_copy_is_misaligned), "misaligned-copy", WARNING, 107000},
    {CLIENT(async_copy_overlaps), "copy-overlap", WARNING, 107000, {"257 bytes"}},
    {CLIENT(synchronous_copy_overlaps), "copy-overlap", WARNING, 107000},
    {CLIENT(destroyed_stream_is_used), "dead-handle", ERROR, 107017},
    {CLIENT(event_is_taken_for_a_stream), "dead-handle", ERROR, 107017},
    {CLIENT(device_does_not_exist), "bad-device", ERROR, 107001},
    {CLIENT(context_is_gone), "no-context", ERROR, 107002},
    {CLIENT(stream_is_destroyed_in_another_context), "wrong-context", ERROR, 107003},
    {CLIENT(copy_uses_a_foreign_stream), "foreign-stream", WARNING, 107003},
    {CLIENT(event_uses_a_foreign_stream), "foreign-stream", WARNING, 107003},
    {CLIENT(peer_access_goes_the_other_way), "peer-access", ERROR, 107000, {"npu0", "npu1"}},
    {CLIENT(synchronous_copy_lacks_peer_access), "peer-access", ERROR, 107000},
    {CLIENT(peer_access_is_enabled_twice), "peer-repeat", WARNING, 107000},
    {CLIENT(device_is_its_own_peer), "peer-repeat", WARNING, 107000},
    {CLIENT(stream_outlives_a_reset), "use-after-reset", WARNING, 107017},
    {CLIENT(memory_outlives_a_reset), "use-after-reset", WARNING, 107017},
    {CLIENT(objects_leak), "leak", WARNING, 107000, {"1 event", "allocation 1 "}},
};

int main(void) {
    return test_rules(rows, COUNT_OF(rows));
}
