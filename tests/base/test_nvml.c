/* On the stand-in, which is linked, so that it is the library that dlopen finds. */
#include "base/nvml.h"

#include "cuda/harness/nvml.h"
#include "support/unit.h"

static void close_and_check(struct nvml *nvml) {
    nvml_close(nvml);
    assert_int_not_equal(nvmlShutdown(), 0); /* no start is left over */
}

TEST(the_card_is_found_by_its_address_and_counts_in_joules) {
    struct nvml nvml;
    isotile_error err;
    double before, after;
    require_ok(nvml_open("0000:3B:00.0", &nvml, &err));
    require_ok(nvml_read(&nvml, &before, &err));
    require_ok(nvml_read(&nvml, &after, &err));
    assert_float_equal(after - before, 2.5, 1e-6);
    close_and_check(&nvml);
}

TEST(an_old_or_unknown_card_gives_the_librarys_reason) {
    static const char *const cases[][2] = {
        {"0000:3C:00.0", "nvmlDeviceGetTotalEnergyConsumption failed: Not Supported (3)"},
        {"0000:01:00.0", "nvmlDeviceGetHandleByPciBusId_v2 failed: Not Found (6)"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct nvml nvml;
        isotile_error err;
        assert_int_equal(nvml_open(cases[i][0], &nvml, &err), ISOTILE_ERR_DEVICE);
        assert_string_equal(err.message, cases[i][1]);
        close_and_check(&nvml);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_card_is_found_by_its_address_and_counts_in_joules),
        cmocka_unit_test(an_old_or_unknown_card_gives_the_librarys_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
