#include "nvml.h"

#include <string.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6
};

static struct card {
    const char *address;
    unsigned long long millijoules;
} cards[] = {{"0000:3C:00.0"}, {"0000:3B:00.0", 5000000}};

static int n_starts;

int nvmlInit_v2(void) {
    n_starts++;
    return SUCCESS;
}

int nvmlShutdown(void) {
    if (n_starts == 0)
        return UNINITIALIZED;
    n_starts--;
    return SUCCESS;
}

const char *nvmlErrorString(int result) {
    return result == NOT_SUPPORTED ? "Not Supported"
           : result == NOT_FOUND   ? "Not Found"
                                   : "Uninitialized";
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct card **card) {
    if (n_starts == 0)
        return UNINITIALIZED;
    for (*card = cards; *card < cards + sizeof cards / sizeof *cards; ++*card)
        if (strcmp((*card)->address, address) == 0)
            return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetTotalEnergyConsumption(struct card *card, unsigned long long *millijoules) {
    if (n_starts == 0)
        return UNINITIALIZED;
    if (card->millijoules == 0)
        return NOT_SUPPORTED;
    *millijoules = card->millijoules += 2500;
    return SUCCESS;
}
