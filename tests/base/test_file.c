#include "support/unit.h"

#include "base/file.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTES(literal) (literal), sizeof(literal) - 1
#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"

TEST(a_file_that_shrinks_gives_an_error) {
    isotile_error err;
    struct file file;
    char bytes[4];
    require_ok(file_open(scratch_file("shrinks", BYTES("0123456789")), &file, &err));
    assert_int_equal(file.size_bytes, 10);
    require_ok(file_read_at(&file, 6, bytes, sizeof bytes, &err));
    assert_memory_equal(bytes, "6789", sizeof bytes);
    require(truncate(file.path, 8) == 0);
    require_error(file_read_at(&file, 6, bytes, sizeof bytes, &err), ISOTILE_ERR_FORMAT,
                  "cut short");
    file_close(&file);
}

TEST(only_a_real_file_opens) {
    isotile_error err;
    struct file file;
    require(mkfifo(scratch_path("fifo"), 0600) == 0);
    require_error(file_open(scratch_path("fifo"), &file, &err), ISOTILE_ERR_INVALID, "regular");
    require_error(file_open(scratch_path("."), &file, &err), ISOTILE_ERR_INVALID, "regular");
    require_error(file_open(scratch_path("absent"), &file, &err), ISOTILE_ERR_NOT_FOUND, "absent");
    require_error(file_open(scratch_file("pointer", BYTES(LFS_POINTER)), &file, &err),
                  ISOTILE_ERR_FORMAT, "git lfs pull");
    assert_null(file.path);
}

TEST(all_of_a_large_file_is_appended) {
    static char bytes[200000];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)random_u64(&seed);
    isotile_error err;
    struct buf buf = {0};
    buf_putc(&buf, '>');
    require_ok(file_read_all(scratch_file("large", bytes, sizeof bytes), &buf, &err));
    assert_int_equal(buf.size, 1 + sizeof bytes);
    assert_memory_equal(buf.data + 1, bytes, sizeof bytes);
    buf_free(&buf);
}

TEST(text_loses_its_byte_order_mark_and_the_crs_of_line_ends) {
    isotile_error err;
    struct buf buf = {0};
    require_ok(file_read_text(scratch_file("empty", BYTES("")), &buf, &err));
    assert_string_equal(buf.data, "");
    buf_putc(&buf, '>');
    require_ok(
        file_read_text(scratch_file("marked", BYTES("\xef\xbb\xbfü\r\na\rb\r\r\n")), &buf, &err));
    assert_string_equal(buf.data, ">ü\na\rb\n");
    buf_free(&buf);
}

TEST(text_in_another_encoding_is_refused_by_name) {
    static const struct {
        const char *bytes;
        size_t n_bytes;
        const char *words;
    } cases[] = {
        {BYTES("\xff\xfeh\0"), "UTF-16"},
        {BYTES("\xfe\xff\0h"), "UTF-16"},
        {BYTES("h\0i\0"), "UTF-16"},
        {BYTES("\0h\0i"), "UTF-16"},
        {BYTES("\xff\xfe\0\0h\0\0\0"), "UTF-32"},
        {BYTES("one\ns\xfc\xdf"), "0xfc on line 2"},
        {BYTES(LFS_POINTER), "LFS pointer"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        isotile_error err;
        struct buf buf = {0};
        const char *path = scratch_file("text", cases[i].bytes, cases[i].n_bytes);
        require_error(file_read_text(path, &buf, &err), ISOTILE_ERR_FORMAT, cases[i].words);
        buf_free(&buf);
    }
}

TEST(a_write_that_fails_leaves_nothing_beside_its_target) {
    isotile_error err;
    require_ok(folder_create(scratch_path("parent/target"), &err));
    require_error(file_write_atomic(scratch_path("parent/target"), BYTES("x"), &err),
                  ISOTILE_ERR_IO, "cannot write");
    assert_int_equal(rmdir(scratch_path("parent/target")), 0);
    assert_int_equal(rmdir(scratch_path("parent")), 0);
}

TEST(folders_are_created_unless_a_file_is_in_the_way) {
    isotile_error err;
    require_ok(folder_create(scratch_path("a//b/c/"), &err));
    require_ok(folder_create(scratch_path("a/b"), &err));
    assert_true(path_is_folder(scratch_path("a/b/c")) && !path_is_file(scratch_path("a/b/c")));
    scratch_file("a/file", BYTES(""));
    require_error(folder_create(scratch_path("a/file/d"), &err), ISOTILE_ERR_IO, "a/file");
}

TEST(a_dangling_link_is_an_entry_but_no_file) {
    require(symlink("nowhere", scratch_path("link")) == 0);
    assert_true(folder_has(scratch_path("."), "link"));
    assert_false(path_is_file(scratch_path("link")) || folder_has(scratch_path("."), "nowhere"));
}

TEST(a_full_disk_gets_advice) {
    isotile_error err;
    require_error(file_error(&err, "write", "out", ENOSPC), ISOTILE_ERR_IO, "free some space");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_shrinks_gives_an_error),
        cmocka_unit_test(only_a_real_file_opens),
        cmocka_unit_test(all_of_a_large_file_is_appended),
        cmocka_unit_test(text_loses_its_byte_order_mark_and_the_crs_of_line_ends),
        cmocka_unit_test(text_in_another_encoding_is_refused_by_name),
        cmocka_unit_test(a_write_that_fails_leaves_nothing_beside_its_target),
        cmocka_unit_test(folders_are_created_unless_a_file_is_in_the_way),
        cmocka_unit_test(a_dangling_link_is_an_entry_but_no_file),
        cmocka_unit_test(a_full_disk_gets_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
