/* Usage: drive_resolve MODEL [refresh] [skip-weights] [cancel-after=BYTES]
 * Prints the path or else the error, and on standard error each report of progress. */
#include "base/buf.h"
#include "hub/hub.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool report(void *user, const char *file, uint64_t done_bytes, uint64_t total_bytes) {
    fprintf(stderr, "%s %" PRIu64 "/%" PRIu64 "\n", file, done_bytes, total_bytes);
    return done_bytes < *(const uint64_t *)user;
}

int main(int argc, char **argv) {
    uint64_t cancel_after = UINT64_MAX;
    struct hub_request request = {
        .model = argv[1], .progress = report, .progress_user = &cancel_after};
    for (int i = 2; i < argc; i++) {
        request.refresh |= strcmp(argv[i], "refresh") == 0;
        request.skip_weights |= strcmp(argv[i], "skip-weights") == 0;
        if (str_starts_with(argv[i], "cancel-after="))
            cancel_after = strtoull(argv[i] + strlen("cancel-after="), NULL, 10);
    }
    char *path;
    isotile_error err;
    isotile_status status = hub_resolve(&request, &path, &err);
    puts(status == ISOTILE_OK ? path : err.message);
    free(path);
    return status == ISOTILE_OK ? 0 : 3; /* a sanitizer exits with 1 */
}
