#include "cli/output.h"

#include "base/file.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A device, pipe or link is written to, since a rename would put a plain file in its place. */
isotile_status output_write(const char *path, const void *bytes, size_t n_bytes,
                            isotile_error *err) {
    struct stat info;
    if (strcmp(path, "-") == 0)
        return print_bytes(bytes, n_bytes, err);
    if (lstat(path, &info) != 0 || S_ISREG(info.st_mode))
        return file_write_atomic(path, bytes, n_bytes, err);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int failure = fd < 0 ? errno : write_all(fd, bytes, n_bytes);
    if (fd >= 0 && close(fd) != 0 && !failure)
        failure = errno;
    return failure ? file_error(err, "write", path, failure) : ISOTILE_OK;
}
