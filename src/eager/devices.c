/* The process's devices, and what is counted on each. */
#include "eager/operators.h"
#include "eager/pinned.h"
#include "eager/state.h"

#include <stdlib.h>

struct eager_runtime eager_runtime;

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct eager_device *_Atomic devices[EAGER_MAX_DEVICES];
static bool is_forked;
static isotile_error start_failure = {ISOTILE_ERR_INVALID, "the runtime has not been started"};

const char *eager_build_id(void) {
    return EAGER_BUILD_ID;
}

static void note_fork(void) {
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        is_forked = is_forked || devices[i];
}

/* Tensors can outlive the client's own clean-up. A reset releases all that they hold, and what
 * is destroyed after it is left alone, as in a forked child. */
static void reset_at_exit(void) {
    __typeof__(aclrtResetDevice) *reset =
        (__typeof__(reset))cann_find(&eager_runtime.cann, "aclrtResetDevice");
    if (is_forked)
        return;
    for (int i = 0; i < eager_runtime.n_devices; i++)
        if (devices[i])
            eager_device_synchronize(i, NULL);
    pinned_free_all();
    for (int i = 0; i < eager_runtime.n_devices && reset; i++)
        if (devices[i])
            reset(i);
    note_fork();
}

static isotile_status start(isotile_error *err) {
    uint32_t count;
    TRY(cann_load(&eager_runtime.cann, err));
    TRY(ACL_CALL(err, aclrtGetDeviceCount, &count));
    operators_load();
    pthread_atfork(NULL, NULL, note_fork);
    eager_runtime.n_devices = (int)min_size(count, EAGER_MAX_DEVICES);
    return error_set(err, ISOTILE_OK, "ACL has found no device");
}

isotile_status eager_start(unsigned flags, isotile_error *err) {
    eager_runtime.flags = flags;
    isotile_status status = start(&start_failure);
    return status ? error_set(err, status, "%s", start_failure.message) : ISOTILE_OK;
}

int eager_device_count(void) {
    return eager_runtime.n_devices;
}

const char *eager_chip_name(void) {
    const char *name = eager_runtime.n_devices ? eager_runtime.cann.aclrtGetSocName() : NULL;
    return name ? name : "Ascend";
}

bool eager_is_forked(void) {
    return is_forked;
}

struct eager_device *device_if_open(int index) {
    return index >= 0 && index < eager_runtime.n_devices && !is_forked ? devices[index] : NULL;
}

bool eager_device_is_open(int device) {
    return device_if_open(device);
}

static isotile_status open_device(int index, isotile_error *err) {
    struct eager_device *device = calloc(1, sizeof *device);
    if (!device)
        return error_no_memory(err);
    device->base.calls = memory_calls();
    device->index = index;
    device->limit_bytes = SIZE_MAX;
    isotile_status status = allocator_create(&device->base, &device->allocator, err);
    if (status == ISOTILE_OK)
        status = task_queue_create(&device->queue, err);
    if (status == ISOTILE_OK)
        status = ACL_CALL(err, aclrtCreateContext, &device->context, index);
    if (status != ISOTILE_OK) {
        task_queue_release(device->queue);
        allocator_destroy(device->allocator);
        free(device);
        return status;
    }
    static bool resets_at_exit; /* registered late, so that it runs before ACL's own handlers */
    resets_at_exit = resets_at_exit || atexit(reset_at_exit) == 0;
    pthread_mutex_init(&device->lock, NULL);
    devices[index] = device;
    return ISOTILE_OK;
}

isotile_status device_get(int index, struct eager_device **device, isotile_error *err) {
    int count = eager_runtime.n_devices;
    if ((*device = device_if_open(index)))
        return ISOTILE_OK;
    if (is_forked)
        return error_set(err, ISOTILE_ERR_DEVICE,
                         "Cannot re-initialize NPU in forked subprocess. To use NPU with "
                         "multiprocessing, you must use the 'spawn' start method");
    if (count == 0)
        return error_set(err, ISOTILE_ERR_DEVICE, "no NPU is available: %s", start_failure.message);
    if (index < 0 || index >= count)
        return error_set(err, ISOTILE_ERR_DEVICE,
                         "invalid device ordinal: there is no npu:%d, but only %d of them; the "
                         "emulator's number is ISOTILE_NPU_COUNT",
                         index, count);
    pthread_mutex_lock(&registry_lock);
    isotile_status status = devices[index] ? ISOTILE_OK : open_device(index, err);
    pthread_mutex_unlock(&registry_lock);
    *device = devices[index];
    return status;
}

isotile_status device_enter(const struct eager_device *device, isotile_error *err) {
    return ACL_CALL(err, aclrtSetCurrentContext, device->context);
}

/* ---- Counts ---- */

void device_count(struct eager_device *device, enum eager_count which, int64_t change) {
    pthread_mutex_lock(&device->lock);
    struct eager_tally *tally = &device->counts[which];
    tally->current += change;
    tally->peak = tally->current > tally->peak ? tally->current : tally->peak;
    *(change > 0 ? &tally->added : &tally->removed) += change > 0 ? change : -change;
    pthread_mutex_unlock(&device->lock);
}

struct eager_tally eager_count(int index, enum eager_count which) {
    struct eager_device *device = device_if_open(index);
    if (!device)
        return (struct eager_tally){0};
    if (which >= EAGER_LAUNCHES)
        tasks_drain(device, NULL);
    pthread_mutex_lock(&device->lock);
    struct eager_tally tally = device->counts[which];
    pthread_mutex_unlock(&device->lock);
    return tally;
}

static void reset_counts(struct eager_device *device, bool are_peaks) {
    if (!device)
        return;
    pthread_mutex_lock(&device->lock);
    for (struct eager_tally *tally = device->counts; tally < device->counts + EAGER_N_COUNTS;
         tally++)
        if (are_peaks)
            tally->peak = tally->current;
        else
            tally->added = tally->removed = 0;
    pthread_mutex_unlock(&device->lock);
}

void eager_reset_peaks(int device) {
    reset_counts(device_if_open(device), true);
}

void eager_reset_totals(int device) {
    reset_counts(device_if_open(device), false);
}
