#include "emulator/forked.h"

#include <pthread.h>

CLEAN_TEST(events_order_a_relay_between_devices) {
    aclrtStream streams[2];
    char *memory[2];
    for (int32_t i = 0; i < 2; i++) {
        OK(aclrtSetDevice(i));
        OK(aclrtDeviceEnablePeerAccess(1 - i, 0));
        streams[i] = new_stream();
        memory[i] = new_memory(64 * KIB);
    }
    aclrtEvent event = new_event();
    OK(aclrtMemset(memory[0], 64, 9, 64));
    for (size_t hop = 1; hop <= 500; hop++) {
        size_t to = hop % 2;
        OK(aclrtSetDevice((int32_t)to));
        OK(aclrtStreamWaitEvent(streams[to], event));
        OK(copy_async(memory[to] + 64 * hop, memory[1 - to] + 64 * (hop - 1), 64, streams[to]));
        OK(aclrtRecordEvent(event, streams[to]));
    }
    OK(aclrtSynchronizeEvent(event));
    EXPECT(byte_at(memory[0] + 64 * 500) == 9);
}

CLEAN_TEST(polling_sees_work_finish) {
    OK(aclrtSetDevice(0));
    aclrtStream stream = new_stream();
    aclrtEvent event = new_event();
    char *x = new_memory(KIB);
    aclrtEventRecordedStatus recorded;
    aclrtStreamStatus status;
    OK(fill_async(x, 1, KIB, stream));
    OK(aclrtRecordEvent(event, stream));
    do
        OK(aclrtQueryEventStatus(event, &recorded));
    while (recorded != 1);
    EXPECT(byte_at(x) == 1);
    OK(fill_async(x, 2, KIB, stream));
    do
        OK(aclrtStreamQuery(stream, &status));
    while (status != 0);
    EXPECT(byte_at(x) == 2);
}

static void read_pinned_too_early(const void *argument UNUSED) {
    OK(aclrtSetDevice(0));
    aclrtStream stream = new_stream();
    aclrtEvent event = new_event();
    unsigned char *pinned = new_pinned(2);
    OK(fill_async(pinned, 1, 1, stream));
    OK(aclrtRecordEvent(event, stream));
    OK(fill_async(pinned + 1, 2, 1, stream));
    usleep(10000);
    EXPECT(pinned[0] == 0);
    OK(aclrtSynchronizeEvent(event));
    usleep(10000);
    EXPECT(pinned[0] == 1 && pinned[1] == 0);
    OK(aclrtDestroyStream(stream));
    EXPECT(pinned[1] == 2);
}

TEST(strict_mode_runs_only_what_is_awaited) {
    assert_string_equal(run_client(read_pinned_too_early, NULL, "strict"), "");
}

FAILING_TEST(events_measure_time_until_they_are_reset) {
    OK(aclrtSetDevice(0));
    aclrtEvent start = new_event(), end = new_event(), reusable;
    float ms;
    OK(aclrtRecordEvent(start, NULL));
    OK(aclrtSynchronizeEvent(start));
    usleep(5000);
    OK(aclrtRecordEvent(end, NULL));
    OK(aclrtEventElapsedTime(&ms, start, end));
    EXPECT(ms >= 5 && ms < 60000);
    OK(aclrtResetEvent(end, NULL));
    OK(aclrtSynchronizeEvent(end));
    EXPECT(aclrtEventElapsedTime(&ms, start, end));
    OK(aclrtCreateEventExWithFlag(&reusable, ACL_EVENT_SYNC));
    EXPECT(aclrtResetEvent(reusable, NULL));
}

FAILING_TEST(made_up_handles_are_errors) {
    OK(aclrtSetDevice(0));
    char junk[64] = {0};
    void *const handles[] = {junk, new_memory(KIB), (char *)new_event() + 16};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        aclError (*const calls[])(void *) = {
            aclrtDestroyContext,    aclrtSetCurrentContext, aclrtDestroyStream,
            aclrtSynchronizeStream, aclrtDestroyEvent,      aclrtSynchronizeEvent,
            aclrtFreePhysical,      aclmdlRIDestroy,        aclmdlRICaptureTaskGrpBegin};
        for (size_t k = 0; k < COUNT_OF(calls); k++)
            EXPECT(calls[k](handles[i]) == 107017);
        EXPECT(aclmdlRIExecuteAsync(handles[i], NULL) == 107017);
        EXPECT(aclmdlRICaptureTaskUpdateBegin(NULL, handles[i]) == 107017);
    }
}

CLEAN_TEST(streams_can_be_created_without_end) {
    OK(aclrtSetDevice(0));
    char *x = new_memory(KIB);
    for (int i = 0; i < 1100; i++) {
        aclrtStream stream = new_stream();
        OK(fill_async(x, i, KIB, stream));
        OK(aclrtDestroyStream(stream));
    }
    EXPECT(byte_at(x) == 1099 % 256);
}

static void *run_engine(void *argument UNUSED) {
    int32_t device;
    aclError code = aclInit(NULL);
    EXPECT(code == ACL_SUCCESS || code == 100002);
    EXPECT(aclrtGetDevice(&device) == 107002);
    aclrtContext context = new_context(0);
    aclrtStream stream = new_stream();
    for (int i = 0; i < 100; i++) {
        char *x = new_memory(KIB);
        aclmdlRI graph;
        OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL));
        OK(fill_async(x, i, KIB, stream));
        OK(aclmdlRICaptureEnd(stream, &graph));
        OK(aclmdlRIExecuteAsync(graph, stream));
        OK(aclmdlRIDestroy(graph));
        OK(i % 2 ? aclrtSynchronizeStream(stream) : aclrtSynchronizeDevice());
        EXPECT(byte_at(x) == i);
        OK(aclrtFree(x));
    }
    OK(aclrtDestroyStream(stream));
    OK(aclrtDestroyContext(context));
    OK(aclFinalize());
    return NULL;
}

CLEAN_TEST(several_users_share_a_process) {
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT(pthread_create(&threads[i], NULL, run_engine, NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    OK(aclInit(NULL));
    EXPECT(aclInit(NULL) == 100002);
}

static void warn_twice_and_leak(const void *argument UNUSED) {
    OK(aclrtSetDevice(0));
    OK(aclrtDeviceEnablePeerAccess(0, 0));
    OK(aclrtDeviceEnablePeerAccess(0, 0));
    new_stream();
    exit(0);
}

TEST(warnings_print_once_and_leaks_at_exit) {
    const char *second_line = strchr(run_client(warn_twice_and_leak, NULL, "on"), '\n');
    assert_string_equal(second_line,
                        "\nisotile-npu: warning [leak] exit: never released: 1 stream\n");
    assert_string_equal(run_client(warn_twice_and_leak, NULL, "off"), "");
}

FAILING_TEST(bad_setting_is_named) {
    setenv("ISOTILE_NPU_MEMORY", "plenty", 1);
    EXPECT(strcmp(aclGetRecentErrMsg(), "") == 0);
    EXPECT(aclInit(NULL) == 100000);
    RECENT("ISOTILE_NPU_MEMORY is 'plenty'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_order_a_relay_between_devices),
        cmocka_unit_test(polling_sees_work_finish),
        cmocka_unit_test(strict_mode_runs_only_what_is_awaited),
        cmocka_unit_test(events_measure_time_until_they_are_reset),
        cmocka_unit_test(made_up_handles_are_errors),
        cmocka_unit_test(streams_can_be_created_without_end),
        cmocka_unit_test(several_users_share_a_process),
        cmocka_unit_test(warnings_print_once_and_leaks_at_exit),
        cmocka_unit_test(bad_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
