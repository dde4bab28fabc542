/* The rules about the order of work, and about captures. */
#include "emulator/rules.h"

static aclError two_streams_write(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    OK(fill_async(x, 1, 512, a));
    return fill_async(x + (is_wrong ? 511 : 512), 2, 512, b);
}

static aclError write_follows_read(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    OK(copy_async(new_memory(KIB), x, KIB, a));
    return is_wrong ? fill_async(x, 2, KIB, b) : copy_async(new_memory(KIB), x, KIB, b);
}

static aclError sleeping_orders_nothing(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), host[KIB];
    OK(fill_async(x, 1, KIB, a));
    usleep(5000);
    if (!is_wrong)
        OK(aclrtSynchronizeStream(a));
    return download(host, x, KIB);
}

static aclError event_is_recorded_too_early(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    aclrtEvent event = new_event();
    char *x = new_memory(KIB);
    OK(aclrtRecordEvent(event, a));
    OK(fill_async(x, 1, KIB, a));
    if (!is_wrong)
        OK(aclrtRecordEvent(event, a));
    OK(aclrtStreamWaitEvent(b, event));
    OK(aclrtRecordEvent(event, a));
    return fill_async(x, 2, KIB, b);
}

static aclError chain_of_events_is_broken(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream(), c = new_stream();
    char *x = new_memory(KIB);
    OK(fill_async(x, 1, KIB, a));
    if (!is_wrong)
        order(a, b);
    order(b, c);
    OK(aclrtSynchronizeStream(c));
    return aclrtMemset(x, KIB, 0, KIB);
}

static aclError pinned_source_is_overwritten(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    unsigned char *pinned = new_pinned(KIB);
    OK(aclrtMemcpyAsync(x, KIB, pinned, KIB, ACL_MEMCPY_HOST_TO_DEVICE, a));
    if (!is_wrong)
        OK(aclrtSynchronizeDevice());
    return download(pinned, y, KIB);
}

static aclError old_access_is_remembered(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    OK(fill_async(x, 1, 64, a));
    for (size_t i = 0; i < 34000; i++)
        OK(fill_async(x + 512 + i % 100, 1, 64, a));
    return fill_async(x + (is_wrong ? 0 : 64), 2, 64, b);
}

static aclError replay_races_with_a_stream(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    begin_capture(a);
    OK(fill_async(x, 1, KIB, a));
    aclmdlRI graph = end_capture(a);
    OK(copy_async(new_memory(KIB), x, KIB, b));
    if (!is_wrong)
        order(b, a);
    return aclmdlRIExecuteAsync(graph, a);
}

static aclError host_races_with_a_replay(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), host[KIB];
    begin_capture(a);
    OK(fill_async(x, 1, KIB, a));
    OK(aclmdlRIExecuteAsync(end_capture(a), a));
    if (!is_wrong)
        OK(aclrtSynchronizeStream(a));
    return download(host, x, KIB);
}

static aclError streams_of_a_capture_race(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    begin_capture(a);
    order(a, b);
    OK(fill_async(x, 1, KIB, a));
    if (!is_wrong)
        order(a, b);
    return fill_async(x, 2, KIB, b);
}

/* Captures a fill of `x` as a group, beside a fill of `y` on another stream. */
static aclrtTaskGrp capture_group(aclrtStream a, char *x, char *y) {
    aclrtStream b = new_stream();
    aclrtTaskGrp group;
    begin_capture(a);
    order(a, b);
    OK(aclmdlRICaptureTaskGrpBegin(a));
    OK(fill_async(x, 1, KIB, a));
    OK(fill_async(y, 1, KIB, b));
    OK(aclmdlRICaptureTaskGrpEnd(a, &group));
    order(b, a);
    end_capture(a);
    return group;
}

static aclError update_brings_a_race(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    OK(aclmdlRICaptureTaskUpdateBegin(a, capture_group(a, x, y)));
    OK(fill_async(is_wrong ? y : x, 2, KIB, a));
    return aclmdlRICaptureTaskUpdateEnd(a);
}

static aclError update_has_other_calls(bool is_wrong) {
    aclrtStream a = new_stream();
    char *x = new_memory(KIB), *y = new_memory(KIB);
    OK(aclmdlRICaptureTaskUpdateBegin(a, capture_group(a, x, y)));
    OK(is_wrong ? copy_async(x, new_memory(KIB), KIB, a) : fill_async(x, 2, KIB, a));
    return aclmdlRICaptureTaskUpdateEnd(a);
}

static aclError null_stream_is_not_awaited(bool is_wrong) {
    char *x = new_memory(4 * MIB);
    unsigned char last = 0;
    OK(fill_async(x, 7, 4 * MIB, NULL));
    if (!is_wrong)
        OK(aclrtSynchronizeStream(NULL));
    aclError code = download(&last, x + 4 * MIB - 1, 1);
    EXPECT(code != ACL_SUCCESS || last == 7);
    return code;
}

static aclError captured_stream_is_synchronised(bool is_wrong) {
    aclrtStream a = new_stream();
    begin_capture(a);
    if (!is_wrong)
        end_capture(a);
    return aclrtSynchronizeStream(a);
}

static aclError captured_event_is_synchronised(bool is_wrong) {
    aclrtStream a = new_stream();
    aclrtEvent event = new_event();
    begin_capture(a);
    OK(aclrtRecordEvent(event, a));
    if (!is_wrong)
        end_capture(a);
    return aclrtSynchronizeEvent(event);
}

static aclError capture_has_a_synchronous_copy(bool is_wrong) {
    char *x = new_memory(KIB), host[KIB];
    OK(aclmdlRICaptureBegin(new_stream(), is_wrong ? ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL
                                                   : ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
    return download(host, x, KIB);
}

static aclError capture_is_not_rejoined(bool is_wrong) {
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    aclmdlRI graph;
    begin_capture(a);
    order(a, b);
    order(b, a);
    OK(fill_async(x, 1, KIB, b));
    if (!is_wrong)
        order(b, a);
    return aclmdlRICaptureEnd(a, &graph);
}

static aclError capture_ends_without_a_beginning(bool is_wrong) {
    aclrtStream a = new_stream();
    aclmdlRI graph;
    if (!is_wrong)
        begin_capture(a);
    return aclmdlRICaptureEnd(a, &graph);
}

static aclError capture_allocates(bool is_wrong) {
    void *x;
    if (is_wrong)
        begin_capture(new_stream());
    return aclrtMalloc(&x, KIB, ACL_MEM_MALLOC_HUGE_FIRST);
}

static aclError capture_maps(bool is_wrong) {
    char *x = new_addresses(2 * MIB);
    aclrtDrvMemHandle physical = new_physical(2 * MIB);
    if (is_wrong)
        begin_capture(new_stream());
    return aclrtMapMem(x, 2 * MIB, 0, physical, 0);
}

static aclError capture_frees(bool is_wrong) {
    char *x = new_memory(KIB);
    if (is_wrong)
        begin_capture(new_stream());
    return aclrtFree(x);
}

static aclError stream_query_is_ignored(bool is_wrong) {
    aclrtStream a = new_stream();
    aclrtStreamStatus status;
    char *x = new_memory(KIB), host[KIB];
    OK(fill_async(x, 1, KIB, a));
    usleep(20000);
    do
        OK(aclrtStreamQuery(a, &status));
    while (!is_wrong && status != ACL_STREAM_STATUS_COMPLETE);
    return download(host, x, KIB);
}

static aclError event_query_is_ignored(bool is_wrong) {
    aclrtStream a = new_stream();
    aclrtEvent event = new_event();
    aclrtEventRecordedStatus status;
    char *x = new_memory(KIB), host[KIB];
    OK(fill_async(x, 1, KIB, a));
    OK(aclrtRecordEvent(event, a));
    usleep(20000);
    do
        OK(aclrtQueryEventStatus(event, &status));
    while (!is_wrong && status != ACL_EVENT_RECORDED_STATUS_COMPLETE);
    return download(host, x, KIB);
}

static const struct rule_case rows[] = {
    {CLIENT(two_streams_write),
     "race",
     ERROR,
     107000,
     {"aclrtMemsetAsync writes `dst`", "stream 0", "stream 1", "allocation 1 ", "511 to 1022"}},
    {CLIENT(write_follows_read), "race", ERROR, 107000, {"aclrtMemcpyAsync reads `src`"}},
    {CLIENT(sleeping_orders_nothing), "race", ERROR, 107000, {"the host", "aclrtMemsetAsync"}},
    {CLIENT(stream_query_is_ignored), "race", ERROR, 107000},
    {CLIENT(event_query_is_ignored), "race", ERROR, 107000},
    {CLIENT(event_is_recorded_too_early), "race", ERROR, 107000},
    {CLIENT(chain_of_events_is_broken), "race", ERROR, 107000},
    {CLIENT(pinned_source_is_overwritten), "race", ERROR, 107000, {"aclrtMallocHost"}},
    {CLIENT(old_access_is_remembered), "race", ERROR, 107000},
    {CLIENT(replay_races_with_a_stream), "race", ERROR, 107000, {"aclmdlRIExecuteAsync"}},
    {CLIENT(host_races_with_a_replay), "race", ERROR, 107000, {"graph's aclrtMemsetAsync"}},
    {CLIENT(streams_of_a_capture_race), "race", ERROR, 107000, {"stream 0", "stream 1"}},
    {CLIENT(update_brings_a_race), "race", ERROR, 107000, {"aclmdlRICaptureTaskUpdateEnd"}},
    {CLIENT(update_has_other_calls), "task-update", ERROR, 107000, {"aclrtMemcpyAsync"}},
    {CLIENT(null_stream_is_not_awaited), "null-stream", WARNING, 107000, {"the NULL stream"}},
    {CLIENT(captured_stream_is_synchronised), "capture-sync", ERROR, 107027},
    {CLIENT(captured_event_is_synchronised), "capture-sync", ERROR, 107027},
    {CLIENT(capture_has_a_synchronous_copy), "capture-sync", ERROR, 107030},
    {CLIENT(capture_is_not_rejoined), "capture-unjoined", ERROR, 107025, {"stream 1"}},
    {CLIENT(capture_ends_without_a_beginning), "capture-state", ERROR, 107000},
    {CLIENT(capture_allocates), "capture-memory", WARNING, 107030},
    {CLIENT(capture_maps), "capture-memory", WARNING, 107030},
    {CLIENT(capture_frees), "capture-memory", WARNING, 107030},
};

int main(void) {
    return test_rules(rows, COUNT_OF(rows));
}
