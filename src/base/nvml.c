#include "base/nvml.h"

#include <dlfcn.h>

#define LIBRARY "libnvidia-ml.so.1"

/* As in nvml.h of the CUDA toolkit. A result of 0 is success. */
typedef int plain_fn(void);
typedef int find_card_fn(const char *pci_address, void **card);
typedef int read_energy_fn(void *card, unsigned long long *millijoules);
typedef const char *explain_fn(int result);

/* `result` is that of the function, if the library has it. */
static isotile_status check(const struct nvml *nvml, const char *name, bool exists, int result,
                            isotile_error *err) {
    if (!exists)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, LIBRARY " lacks %s; update the driver",
                         name);
    if (result == 0)
        return ISOTILE_OK;
    explain_fn *explain = dlsym(nvml->library, "nvmlErrorString");
    return error_set(err, ISOTILE_ERR_DEVICE, "%s failed: %s (%d)", name,
                     explain ? explain(result) : "no reason is known", result);
}

isotile_status nvml_open(const char *pci_address, struct nvml *nvml, isotile_error *err) {
    static const char start_name[] = "nvmlInit_v2",
                      find_name[] = "nvmlDeviceGetHandleByPciBusId_v2";
    *nvml = (struct nvml){dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE)};
    if (!nvml->library)
        return error_set(err, ISOTILE_ERR_NOT_FOUND, "NVML was not found (%s)", dlerror());
    plain_fn *start = dlsym(nvml->library, start_name);
    TRY(check(nvml, start_name, start, start ? start() : 0, err));
    nvml->has_started = true;
    find_card_fn *find = dlsym(nvml->library, find_name);
    TRY(check(nvml, find_name, find, find ? find(pci_address, &nvml->card) : 0, err));
    return nvml_read(nvml, &(double){0}, err);
}

/* NVML counts its starts, so a host program that uses it too is not disturbed. */
void nvml_close(struct nvml *nvml) {
    plain_fn *stop = nvml->has_started ? dlsym(nvml->library, "nvmlShutdown") : NULL;
    if (stop)
        stop();
    if (nvml->library)
        dlclose(nvml->library);
    *nvml = (struct nvml){0};
}

isotile_status nvml_read(const struct nvml *nvml, double *joules, isotile_error *err) {
    static const char name[] = "nvmlDeviceGetTotalEnergyConsumption";
    read_energy_fn *read_energy = dlsym(nvml->library, name);
    unsigned long long millijoules = 0;
    TRY(check(nvml, name, read_energy, read_energy ? read_energy(nvml->card, &millijoules) : 0,
              err));
    *joules = (double)millijoules * 1e-3;
    return ISOTILE_OK;
}
