/* On folders that are laid out as the kernel's documentation of powercap has it. */
#include "base/rapl.h"

#include "base/file.h"
#include "support/unit.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *put(const char *zone, const char *name, const char *text) {
    char path[128], line[64];
    snprintf(path, sizeof path, "%s/%s", zone, name);
    return scratch_file(path, line, (size_t)snprintf(line, sizeof line, "%s\n", text));
}

static void add_zone(const char *zone, const char *name, const char *microjoules) {
    isotile_error err;
    require_ok(folder_create(scratch_path(zone), &err));
    put(zone, "name", name);
    put(zone, "energy_uj", microjoules);
    put(zone, "max_energy_range_uj", "262143328850");
}

static double joules_of(struct rapl *rapl) {
    double joules;
    isotile_error err;
    require_ok(rapl_read(rapl, &joules, &err));
    return joules;
}

static void check_refusal(const char *folder, const char *cause) {
    struct rapl rapl;
    isotile_error err;
    assert_int_not_equal(rapl_open(folder, &rapl, &err), ISOTILE_OK);
    assert_non_null(strstr(err.message, cause));
    rapl_close(&rapl);
}

TEST(packages_and_memory_count_once_and_their_parts_and_the_platform_do_not) {
    static const char *const zones[][3] = {{"all/intel-rapl:0", "package-0", "1000000"},
                                           {"all/intel-rapl:1", "package-1-die-0", "2000000"},
                                           {"all/intel-rapl:0:2", "dram", "4000000"},
                                           {"all/intel-rapl:1:0", "dram", "8000000"},
                                           {"all/intel-rapl:0:0", "core", "16000000"},
                                           {"all/intel-rapl:0:1", "uncore", "32000000"},
                                           {"all/intel-rapl:2", "psys", "64000000"},
                                           {"all/intel-rapl-mmio:0", "package-0", "128000000"},
                                           {"all/intel-rapl-mmio:0:0", "dram", "256000000"}};
    struct rapl rapl;
    isotile_error err;
    require_ok(folder_create(scratch_path("all/intel-rapl"), &err));
    for (size_t i = 0; i < COUNT_OF(zones); i++)
        add_zone(zones[i][0], zones[i][1], "0");
    require_ok(rapl_open(scratch_path("all"), &rapl, &err));
    for (size_t i = 0; i < COUNT_OF(zones); i++)
        put(zones[i][0], "energy_uj", zones[i][2]);
    assert_float_equal(joules_of(&rapl), 15, 1e-6);
    assert_true(rapl.has_dram);
    rapl_close(&rapl);
}

TEST(a_counter_may_wrap_again_and_again) {
    const char *zone = "wrap/intel-rapl:0";
    struct rapl rapl;
    isotile_error err;
    add_zone(zone, "package-0", "262142328850");
    require_ok(rapl_open(scratch_path("wrap"), &rapl, &err));
    put(zone, "energy_uj", "2000000");
    assert_float_equal(joules_of(&rapl), 3, 1e-6);
    put(zone, "energy_uj", "200000000000");
    joules_of(&rapl);
    put(zone, "energy_uj", "2000000");
    double beyond_a_round = joules_of(&rapl) - 262143.32885;
    assert_float_equal(beyond_a_round, 3, 1e-3);
    assert_false(rapl.has_dram);
    rapl_close(&rapl);
}

TEST(missing_and_broken_counters_are_named) {
    check_refusal(scratch_path("absent"), "there are no RAPL counters in");
    add_zone("platform/intel-rapl:0", "psys", "1");
    check_refusal(scratch_path("platform"), "there are no RAPL counters in");
    add_zone("broken/intel-rapl:0", "package-0", "1");
    add_zone("broken/intel-rapl:1", "package-1", "");
    check_refusal(scratch_path("broken"), "intel-rapl:1/energy_uj holds no number");
}

TEST(a_counter_that_is_only_for_root_is_named) {
    enum {
        NOBODY = 65534
    };
    add_zone("shut/intel-rapl:0", "package-0", "1");
    assert_int_equal(chmod(put("shut/intel-rapl:0", "energy_uj", "1"), 0), 0);
    assert_int_equal(chmod(scratch_path("."), 0755), 0);
    bool is_root = geteuid() == 0;
    if (is_root && seteuid(NOBODY) != 0) {
        print_message("# skipped: root reads any file, and there is no other user to become\n");
        skip();
    }
    struct rapl rapl;
    isotile_error err;
    isotile_status status = rapl_open(scratch_path("shut"), &rapl, &err);
    assert_true(!is_root || seteuid(0) == 0);
    rapl_close(&rapl);
    assert_int_equal(status, ISOTILE_ERR_IO);
    assert_true(str_starts_with(err.message, "only root may read"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packages_and_memory_count_once_and_their_parts_and_the_platform_do_not),
        cmocka_unit_test(a_counter_may_wrap_again_and_again),
        cmocka_unit_test(missing_and_broken_counters_are_named),
        cmocka_unit_test(a_counter_that_is_only_for_root_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
