#include "emulator/forked.h"

#include <jansson.h>

static void work_on_two_streams(const void *path) {
    setenv("ISOTILE_NPU_TRACE", path, 1);
    OK(aclrtSetDevice(1));
    aclrtStream a = new_stream(), b = new_stream();
    char *x = new_memory(KIB);
    begin_capture(a);
    OK(fill_async(x, 1, KIB, a));
    OK(aclmdlRIExecuteAsync(end_capture(a), a));
    order(a, b);
    OK(copy_async(x, x + 512, 512, b));
    OK(aclrtSynchronizeStream(b));
    OK(aclrtResetDevice(1));
    exit(0);
}

/* A number from the first event that has this name, itself or as a track's. */
static json_int_t number_of(const json_t *events, const char *name, const char *key) {
    size_t i;
    const json_t *event;
    json_array_foreach (events, i, event) {
        const json_t *track = json_object_get(json_object_get(event, "args"), "name");
        if (strcmp(json_string_value(track ? track : json_object_get(event, "name")), name) == 0)
            return json_integer_value(json_object_get(event, key));
    }
    unit_fail(__FILE__, __LINE__, name);
}

TEST(each_stream_has_a_track_with_its_work) {
    FILE *file = tmpfile();
    require(file);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    assert_string_equal(run_client(work_on_two_streams, path, "strict"), "");
    json_t *events = json_loadf(file, 0, NULL);
    require(events);
    json_int_t a = number_of(events, "npu1 stream 0", "tid");
    json_int_t b = number_of(events, "npu1 stream 1", "tid");
    json_int_t host = number_of(events, "aclrtSynchronizeStream", "tid");
    require(a != b && host != a && host != b);
    require(number_of(events, "aclmdlRIExecuteAsync", "tid") == a);
    require(number_of(events, "aclrtMemsetAsync", "tid") == a);
    require(number_of(events, "aclrtStreamWaitEvent", "tid") == b);
    require(number_of(events, "aclrtMemcpyAsync", "tid") == b);
    require(number_of(events, "aclrtMemsetAsync", "ts") <=
            number_of(events, "aclrtMemcpyAsync", "ts"));
    json_decref(events);
    fclose(file);
}

TEST(unwritable_trace_is_reported_and_stops_nothing) {
    require(strstr(run_client(work_on_two_streams, "/dev/null/trace", "on"), "/dev/null/trace"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_stream_has_a_track_with_its_work),
        cmocka_unit_test(unwritable_trace_is_reported_and_stops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
