#include "base/system.h"

#include "base/file.h"
#include "support/unit.h"

static const char *put(const char *name, const char *text) {
    return scratch_file(name, text, strlen(text));
}

static void make_folder(const char *name) {
    isotile_error err;
    require_ok(folder_create(scratch_path(name), &err));
}

TEST(the_tightest_of_nested_cgroups_counts_and_file_cache_is_free) {
    make_folder("v2/pod/app");
    put("v2/pod/cpu.max", "250000 100000\n");
    put("v2/pod/memory.max", "max\n");
    put("v2/pod/app/cpu.max", "max 100000\n");
    put("v2/pod/app/memory.max", "1000\n");
    put("v2/pod/app/memory.current", "700\n");
    put("v2/pod/app/memory.stat", "anon 400\ninactive_file 100\nactive_file 200\n");
    struct cgroup_limits limits =
        system_cgroup_limits(put("membership", "0::/pod/app\n"), scratch_path("v2"));
    assert_int_equal(limits.n_cores, 3);
    assert_int_equal(limits.free_bytes, 600);
}

TEST(version_1_cgroups_are_read_from_each_controller) {
    make_folder("v1/cpu,cpuacct/job");
    make_folder("v1/memory");
    put("v1/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("v1/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("v1/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
    put("v1/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    put("v1/memory/memory.limit_in_bytes", "4096\n");
    put("v1/memory/memory.usage_in_bytes", "96\n");
    const char *membership = put("membership", "4:memory:/hidden/by/docker\n2:cpu,cpuacct:/job\n");
    struct cgroup_limits limits = system_cgroup_limits(membership, scratch_path("v1"));
    assert_int_equal(limits.n_cores, 1);
    assert_int_equal(limits.free_bytes, 4000);
}

TEST(without_cgroups_there_is_no_limit) {
    struct cgroup_limits limits = system_cgroup_limits(scratch_path("absent"), scratch_path("."));
    assert_true(limits.n_cores == UINT64_MAX && limits.free_bytes == UINT64_MAX);
}

TEST(mapped_pages_are_zeroed_and_aligned) {
    size_t n_bytes = HUGE_PAGE_BYTES + 1;
    char *pages = system_map_pages(n_bytes);
    require(pages);
    assert_int_equal((uintptr_t)pages % HUGE_PAGE_BYTES, 0);
    assert_int_equal(pages[0] | pages[n_bytes - 1], 0);
    system_unmap_pages(pages, n_bytes);
    assert_null(system_map_pages(SIZE_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_of_nested_cgroups_counts_and_file_cache_is_free),
        cmocka_unit_test(version_1_cgroups_are_read_from_each_controller),
        cmocka_unit_test(without_cgroups_there_is_no_limit),
        cmocka_unit_test(mapped_pages_are_zeroed_and_aligned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
