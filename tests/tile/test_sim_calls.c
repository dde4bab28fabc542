/* The calls behind the headers for Ascend C. Whole kernels are tested from Python. */
#include "support/unit.h"

#include "base/json.h"

#define ISSUE(core, ...)                                                                           \
    isotile_core_issue(core, &(isotile_call){sizeof(isotile_call), __VA_ARGS__})

static void nothing(isotile_core *core UNUSED, const void *data UNUSED) {
}

static void hand_over(const isotile_core_info *info) {
    ISSUE(info->core, "Copy", .pipe = ISOTILE_PIPE_MTE2, .cycles = 1000, .work = nothing);
    ISSUE(info->core, "SetFlag", .kind = ISOTILE_CALL_SET, ISOTILE_PIPE_MTE2, ISOTILE_PIPE_V);
    ISSUE(info->core, "WaitFlag", .kind = ISOTILE_CALL_WAIT, ISOTILE_PIPE_V, ISOTILE_PIPE_MTE2);
    ISSUE(info->core, "Add", .pipe = ISOTILE_PIPE_V, .cycles = 10, .work = nothing);
}

static const char *instruction_at(const json_t *list, size_t rank) {
    return json_string_value(json_object_get(json_array_get(list, rank), "instruction"));
}

TEST(a_wait_is_not_among_the_costliest_instructions) {
    isotile_error err;
    isotile_simulation *simulation;
    char *text;
    isotile_source_kernel kernel = {sizeof kernel, "hand_over", "ascend-a2", ISOTILE_VECTOR_CORES,
                                    .run = hand_over};
    isotile_launch_args args = {sizeof args, {1, 1, 1}};
    require_ok(isotile_source_simulate(&kernel, &args, NULL, &simulation, &err));
    require_ok(isotile_simulation_render(simulation, "json", &text, &err));
    json_t *report = json_loads(text, 0, NULL);
    const json_t *costliest = json_object_get(report, "costliest");
    require(json_array_size(costliest) == 2);
    assert_string_equal(instruction_at(costliest, 0), "Copy");
    assert_string_equal(instruction_at(costliest, 1), "Add");
    json_decref(report);
    isotile_free(text);
    isotile_simulation_close(simulation);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_is_not_among_the_costliest_instructions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
