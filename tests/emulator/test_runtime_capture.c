#include "emulator/forked.h"

CLEAN_TEST(captured_work_runs_only_at_replay) {
    OK(aclrtSetDevice(0));
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    unsigned char *pinned = new_pinned(KIB);
    aclmdlRICaptureStatus status;
    begin_capture(a);
    OK(aclrtMemcpyAsync(x, KIB, pinned, KIB, ACL_MEMCPY_HOST_TO_DEVICE, a));
    order(a, b);
    OK(aclmdlRICaptureGetInfo(b, &status, NULL));
    EXPECT(status == ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    OK(copy_async(y, x, KIB, b));
    order(b, a);
    OK(fill_async(x, 0, KIB, a));
    aclmdlRI graph = end_capture(a);
    OK(aclmdlRICaptureGetInfo(b, &status, NULL));
    EXPECT(status == ACL_MODEL_RI_CAPTURE_STATUS_NONE);
    OK(aclrtSynchronizeDevice());
    EXPECT(byte_at(y) == 0xff);
    for (unsigned char value = 1; value < 4; value++) {
        pinned[0] = value;
        OK(aclmdlRIExecuteAsync(graph, b));
        OK(aclrtSynchronizeStream(b));
        EXPECT(byte_at(y) == value && byte_at(x) == 0);
    }
}

CLEAN_TEST(update_changes_only_later_replays) {
    OK(aclrtSetDevice(0));
    aclrtStream a = new_stream(), updater = new_stream();
    char *x = new_memory(KIB);
    aclrtTaskGrp group;
    begin_capture(a);
    OK(fill_async(x + 2, 7, 1, a));
    OK(aclmdlRICaptureTaskGrpBegin(a));
    OK(fill_async(x, 1, 1, a));
    OK(aclmdlRICaptureTaskGrpEnd(a, &group));
    aclmdlRI graph = end_capture(a);
    OK(aclmdlRIExecuteAsync(graph, a));
    OK(aclmdlRICaptureTaskUpdateBegin(updater, group));
    OK(fill_async(x + 1, 2, 1, updater));
    OK(aclmdlRICaptureTaskUpdateEnd(updater));
    OK(aclmdlRIExecuteAsync(graph, a));
    OK(aclmdlRIDestroy(graph));
    OK(aclrtSynchronizeStream(a));
    EXPECT(byte_at(x) == 1 && byte_at(x + 1) == 2 && byte_at(x + 2) == 7);
}

CLEAN_TEST(external_events_link_a_replay_with_other_streams) {
    OK(aclrtSetDevice(0));
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    aclrtEvent ready, done;
    OK(aclrtCreateEventWithFlag(&ready, ACL_EVENT_EXTERNAL));
    OK(aclrtCreateEventWithFlag(&done, ACL_EVENT_EXTERNAL));
    begin_capture(a);
    OK(aclrtStreamWaitEvent(a, ready));
    OK(aclrtResetEvent(ready, a));
    OK(copy_async(y, x, KIB, a));
    OK(aclrtRecordEvent(done, a));
    aclmdlRI graph = end_capture(a);
    for (int value = 0; value < 3; value++) {
        OK(fill_async(x, value, KIB, b));
        OK(aclrtRecordEvent(ready, b));
        OK(aclmdlRIExecuteAsync(graph, a));
        OK(aclrtSynchronizeEvent(done));
        EXPECT(byte_at(y) == value);
    }
}

FAILING_TEST(invalid_capture_yields_no_graph_and_frees_its_stream) {
    OK(aclrtSetDevice(0));
    aclrtStream a = new_stream();
    char *x = new_memory(KIB);
    aclmdlRICaptureStatus status;
    aclmdlRI graph;
    begin_capture(a);
    OK(aclmdlRICaptureGetInfo(a, &status, &graph));
    EXPECT(aclmdlRIDestroy(graph) && aclmdlRIExecuteAsync(graph, a) && aclrtDestroyStream(a));
    EXPECT(aclmdlRICaptureBegin(a, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) == 107027);
    EXPECT(aclrtSynchronizeDevice() == 107030);
    OK(aclmdlRICaptureGetInfo(a, &status, NULL));
    EXPECT(status == ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED);
    EXPECT(fill_async(x, 1, KIB, a));
    EXPECT(aclmdlRICaptureEnd(a, &graph) && !graph);
    OK(fill_async(x, 2, KIB, a));
    OK(aclrtSynchronizeStream(a));
    EXPECT(byte_at(x) == 2);
}

static void capture_pageable_source(const void *argument UNUSED) {
    OK(aclrtSetDevice(0));
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), value = 4;
    begin_capture(a);
    OK(aclrtMemcpyAsync(x, 1, &value, 1, ACL_MEMCPY_HOST_TO_DEVICE, a));
    value++;
    OK(aclmdlRIExecuteAsync(end_capture(a), a));
    OK(aclrtSynchronizeStream(a));
    EXPECT(byte_at(x) == value - 1);
}

TEST(pageable_source_is_frozen_at_capture) {
    require(strstr(run_client(capture_pageable_source, NULL, "on"), "warning [pageable-copy]"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(captured_work_runs_only_at_replay),
        cmocka_unit_test(update_changes_only_later_replays),
        cmocka_unit_test(external_events_link_a_replay_with_other_streams),
        cmocka_unit_test(invalid_capture_yields_no_graph_and_frees_its_stream),
        cmocka_unit_test(pageable_source_is_frozen_at_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
