#include "base/limits.h"
#include "tests/support/support.h"

static void a_cgroup_has_the_least_limit_of_its_ancestors(void **state) {
    (void)state;
    assert_ok(mlpc_folder_create("root/outer/inner/leaf", &test_error));
    write_text("root/outer/memory.max", "4096\n");
    write_text("root/outer/inner/memory.max", "8192\n");
    write_text("root/outer/inner/leaf/memory.max", "max\n");
    write_text("root/outer/inner/cpu.max", "250000 100000\n");
    write_text("root/outer/inner/leaf/cpu.max", "max 100000\n");
    write_text("own", "0::/outer/inner/leaf\n");
    write_text("other", "0::/other\n");
    assert_int_equal(mlpc_cgroup_quota("root", "own").memory, 4096);
    assert_int_equal(mlpc_cgroup_quota("root", "own").processors, 2);
    assert_int_equal(mlpc_cgroup_quota("root", "other").memory, SIZE_MAX);
    assert_int_equal(mlpc_cgroup_quota("root", "other").processors, SIZE_MAX);
    /* A container sees its own group at the root, under whatever name. */
    write_text("root/memory.max", "1024\n");
    assert_int_equal(mlpc_cgroup_quota("root", "other").memory, 1024);
    assert_int_equal(mlpc_cgroup_quota("root", "absent").memory, 1024);

    assert_ok(mlpc_folder_create("root/cpu/job", &test_error));
    write_text("root/cpu/cpu.cfs_quota_us", "-1\n");
    write_text("root/cpu/job/cpu.cfs_quota_us", "50000\n");
    write_text("root/cpu/job/cpu.cfs_period_us", "100000\n");
    write_text("older", "4:cpu,cpuacct:/job\n");
    assert_int_equal(mlpc_cgroup_quota("root", "older").processors, 1);
}

static void the_machine_refuses_as_the_system_and_a_flag_as_usage(void **state) {
    (void)state;
    const size_t huge = (size_t)1 << 60;
    assert_ok(mlpc_allowance_check(mlpc_memory_allowance(0), mlpc_memory_resident(), "it", "rest",
                                   &test_error));
    assert_fails(mlpc_allowance_check(mlpc_memory_allowance(0), huge, "it", "rest", &test_error),
                 MLPC_ERROR_MEMORY, "is available; free some, or rest");
    assert_fails(mlpc_allowance_check(mlpc_memory_allowance(99), 100, "it", "rest", &test_error),
                 MLPC_ERROR_USAGE, "it needs 100 B of memory, but --memory is 99 B");

    const mlpc_allowance capped = mlpc_disk_allowance(100, "not/there/yet", 0, 0);
    assert_ok(mlpc_allowance_check(capped, 100, "it", "rest", &test_error));
    assert_fails(mlpc_allowance_check(capped, 101, "it", "rest", &test_error), MLPC_ERROR_USAGE,
                 "give --scratch 1MiB, or rest");
    assert_fails(mlpc_allowance_check(mlpc_disk_allowance(huge, "not/there/yet", 0, 0), huge, "it",
                                      "rest", &test_error),
                 MLPC_ERROR_IO, "not/there/yet: it needs");
    assert_int_equal(mlpc_disk_allowance(100, ".", huge, 0).bytes, 0);
    assert_int_equal(mlpc_disk_allowance(100, ".", huge, huge).bytes, 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_cgroup_has_the_least_limit_of_its_ancestors),
        scratch_test(the_machine_refuses_as_the_system_and_a_flag_as_usage),
    };
    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
