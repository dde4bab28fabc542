/* npu-smi: lists the emulated devices.
 * Build scripts take the chip's name from the third word of the seventh line, so keep it there. */
#include "acl/acl.h"

#include <stdio.h>
#include <string.h>

static const char RULE[] = "+------------------+--------------+";

static int fail(void) {
    fprintf(stderr, "npu-smi: %s\n", aclGetRecentErrMsg());
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2 || strcmp(argv[1], "info") != 0) {
        fputs("usage: npu-smi info\nThis is isotile's emulator, which has no other command.\n",
              stderr);
        return 2;
    }
    uint32_t n_devices;
    if (aclInit(NULL) != ACL_SUCCESS || aclrtGetDeviceCount(&n_devices) != ACL_SUCCESS)
        return fail();
    printf("npu-smi of isotile's Ascend emulator. These devices are not hardware: each process\n"
           "gets its own, on the CPU. ISOTILE_NPU_COUNT sets their number.\n\n"
           "%s\n| NPU     Name     | Memory (MiB) |\n%s\n",
           RULE, RULE);
    for (int32_t device = 0; device < (int32_t)n_devices; device++) {
        size_t free_bytes, total_bytes;
        if (aclrtSetDevice(device) != ACL_SUCCESS ||
            aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total_bytes) != ACL_SUCCESS)
            return fail();
        printf("| %-7d %-8s | %12zu |\n", device, aclrtGetSocName() + strlen("Ascend"),
               total_bytes >> 20);
        aclrtResetDevice(device);
    }
    puts(RULE);
    return aclFinalize() == ACL_SUCCESS ? 0 : fail();
}
