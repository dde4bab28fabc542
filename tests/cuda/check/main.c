/* gpu_check [--device=cuda:N] [--share=I/N] [--small] [PART...]: tests and times the CUDA back end,
 * with no library but the driver. Without a part it runs all. */
#include "cuda/check/check.h"

#include "backends/registry.h"
#include "base/buf.h"

#include <stdio.h>

static const char *const parts[] = {"kernels", "tensor-cores", "streams", "model", "speed"};

_Noreturn void unit_fail(const char *file, int line, const char *message) {
    printf("FAILED at %s:%d: %s\n", file, line, message);
    _Exit(1);
}

static bool parse_share(const char *text, struct share *share) {
    char *end;
    share->index = strtoul(text, &end, 10);
    share->count = *end == '/' ? strtoul(end + 1, &end, 10) : 0;
    return !*end && share->index < share->count;
}

int main(int argc, char **argv) {
    struct device_options options = {"cuda"};
    struct share share = {0, 1};
    bool is_small = false;
    unsigned wanted = 0;
    for (int i = 1; i < argc; i++) {
        size_t part = 0;
        while (part < COUNT_OF(parts) && strcmp(argv[i], parts[part]) != 0)
            part++;
        if (part < COUNT_OF(parts)) {
            wanted |= 1u << part;
        } else if (str_starts_with(argv[i], "--device=cuda")) {
            options.name = strchr(argv[i], '=') + 1;
        } else if (strcmp(argv[i], "--small") == 0) {
            is_small = true;
        } else if (!str_starts_with(argv[i], "--share=") ||
                   !parse_share(strchr(argv[i], '=') + 1, &share)) {
            fputs("usage: gpu_check [--device=cuda:N] [--share=I/N] [--small] [kernels] "
                  "[tensor-cores] [streams] [model] [speed]\n",
                  stderr);
            return 2;
        }
    }
    wanted = wanted ? wanted : ~0u;
    setvbuf(stdout, NULL, _IOLBF, 0);
    isotile_error err;
    struct device *gpu;
    if (device_open(&options, &gpu, &err) != ISOTILE_OK) {
        fprintf(stderr, "gpu_check: %s\n", err.message);
        return 1;
    }
    printf("%s, %s\n", gpu->isa, gpu->kind);
    if (wanted & 1)
        check_kernels(gpu, share);
    if (wanted & 2)
        check_tensor_cores(gpu);
    if (wanted & 4)
        check_streams(gpu);
    if (wanted & 8)
        check_model(gpu);
    const char *colon = strchr(options.name, ':');
    if (wanted & 16)
        measure_speed(gpu, colon ? (int)strtol(colon + 1, NULL, 10) : 0, is_small);
    device_close(gpu);
    puts("All checks passed.");
    return 0;
}
