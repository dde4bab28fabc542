#include "support/unit.h"

#include "base/arena.h"
#include "base/file.h"

#include <ftw.h>
#include <stdio.h>

static struct arena paths;
static char *scratch_folder;

_Noreturn void unit_fail(const char *file, int line, const char *message) {
    _assert_true(0, message, file, line);
    abort();
}

static const char *join(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = arena_alloc(&paths, size);
    require(path);
    snprintf(path, size, "%s/%s", folder, name);
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch_folder(void) {
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    if (!scratch_folder) {
        const char *parent = getenv("TMPDIR");
        scratch_folder = str_format("%s/isotile-test-XXXXXX", parent ? parent : "/tmp");
        require(scratch_folder && mkdtemp(scratch_folder));
        atexit(remove_scratch_folder);
    }
    return join(scratch_folder, name);
}

const char *scratch_file(const char *name, const void *data, size_t n_bytes) {
    isotile_error err;
    const char *path = scratch_path(name);
    require_ok(file_write_atomic(path, data, n_bytes, &err));
    return path;
}

const char *test_data_path(const char *name) {
    const char *root = getenv("ISOTILE_TEST_DATA");
    const char *path = root ? join(root, name) : NULL;
    if (!path || !(path_is_file(path) || path_is_folder(path))) {
        printf("# skipped: ISOTILE_TEST_DATA does not hold %s\n", name);
        skip();
    }
    return path;
}
