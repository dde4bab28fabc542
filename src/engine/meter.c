#include "engine/meter.h"

#include "base/environment.h"

#include <math.h>

static isotile_status open_counters(const struct engine *engine, struct meter *meter,
                                    isotile_error *err) {
    const struct device *device = engine->device;
    const char *folder = environment_text("ISOTILE_POWERCAP");
    if (engine->n_ranks > 1)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "the other ranks' counters are not read");
    if (!device->host)
        return rapl_open(folder, &meter->rapl, err);
    if (!device->nvml_address)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "isotile reads no counter of this device");
    if (rapl_open(folder, &meter->rapl, NULL) != ISOTILE_OK)
        rapl_close(&meter->rapl);
    return nvml_open(device->nvml_address, &meter->nvml, err);
}

void meter_open(const struct engine *engine, struct meter *meter) {
    *meter = (struct meter){0};
    open_counters(engine, meter, &meter->failure);
}

void meter_close(struct meter *meter) {
    rapl_close(&meter->rapl);
    nvml_close(&meter->nvml);
}

double meter_read(struct meter *meter) {
    double processors = 0, card = 0;
    if (!meter->failure.status)
        rapl_read(&meter->rapl, &processors, &meter->failure);
    if (!meter->failure.status && meter->nvml.library)
        nvml_read(&meter->nvml, &card, &meter->failure);
    return meter->failure.status ? NAN : processors + card;
}

const char *meter_counters(const struct meter *meter) {
    static const char *const names[2][3] = {{NULL, "package", "package+dram"},
                                            {"gpu", "gpu+package", "gpu+package+dram"}};
    size_t n_kinds = (size_t)(meter->rapl.n_zones > 0) + meter->rapl.has_dram;
    return meter->failure.status ? NULL : names[meter->nvml.library != NULL][n_kinds];
}
