#include "device.h"

#include "handle.h"
#include "pointer.h"
#include "settings.h"

#include <inttypes.h>
#include <stdlib.h>

static struct device {
    aclrtContext default_context; /* NULL until it is used */
    size_t used_bytes;
    uint64_t n_resets;
    bool reaches[MAX_DEVICES];
} devices[MAX_DEVICES];

static _Thread_local aclrtContext current;

aclError device_check_id(int64_t device, const char *call) {
    size_t n_devices = npu_settings()->n_devices;
    if (device < 0 || (size_t)device >= n_devices)
        return finding_error(ACL_ERROR_RT_INVALID_DEVICEID, "bad-device", call,
                             "there is no device %" PRId64 "; ISOTILE_NPU_COUNT is %zu", device,
                             n_devices);
    return ACL_SUCCESS;
}

struct origin device_origin(int device) {
    return (struct origin){device, devices[device].n_resets};
}

bool device_was_reset(struct origin origin) {
    return origin.device >= 0 && devices[origin.device].n_resets != origin.n_resets;
}

aclError device_check_origin(struct origin origin, const char *what, const char *call) {
    if (!device_was_reset(origin))
        return ACL_SUCCESS;
    return npu_warning(ACL_ERROR_RT_INVALID_HANDLE, "use-after-reset", call,
                       "%s was made before aclrtResetDevice(%d); release it before the reset", what,
                       origin.device);
}

void device_note_reset(int device) {
    devices[device].n_resets++;
    for (size_t i = 0; i < MAX_DEVICES; i++)
        devices[device].reaches[i] = false;
}

bool device_reaches(int device, int owner) {
    return device == owner || devices[device].reaches[owner];
}

aclError device_take_memory(int device, size_t n_bytes, const char *call) {
    size_t total_bytes = settings_get()->memory_bytes;
    size_t free_bytes = total_bytes - devices[device].used_bytes;
    if (n_bytes > free_bytes)
        return finding_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", call,
                             "%s were asked for, but npu%d has %s free of %s; free some, or raise "
                             "ISOTILE_NPU_MEMORY",
                             human_size(n_bytes).text, device, human_size(free_bytes).text,
                             human_size(total_bytes).text);
    devices[device].used_bytes += n_bytes;
    return ACL_SUCCESS;
}

void device_return_memory(int device, size_t n_bytes) {
    devices[device].used_bytes -= n_bytes;
}

aclError device_current_context(struct context **context, const char *call) {
    *context = handle_peek(HANDLE_CONTEXT, current);
    if (!*context)
        return finding_error(ACL_ERROR_RT_CONTEXT_NULL, "no-context", call,
                             "%s; call aclrtSetDevice or aclrtSetCurrentContext on it first",
                             current ? "aclrtDestroyContext has destroyed this thread's context"
                                     : "this thread has no context");
    return ACL_SUCCESS;
}

void device_destroy_context(struct context *context, const char *call) {
    handle_destroy(context->handle, call);
    free(context);
}

static aclError create_context(int device, bool is_default, aclrtContext *out, const char *call) {
    struct context *context = malloc(sizeof *context);
    aclrtContext handle = context ? handle_create(HANDLE_CONTEXT, context) : NULL;
    if (!handle) {
        free(context);
        return finding_no_memory(call);
    }
    *context = (struct context){handle, device_origin(device), .is_default = is_default};
    *out = handle;
    return ACL_SUCCESS;
}

const char *aclrtGetSocName(void) {
    return "Ascend910B2";
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    ENTER(__func__);
    ACL_TRY(POINTER_CHECK_OUTPUT(count));
    *count = (uint32_t)npu_settings()->n_devices;
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t device) {
    ENTER(__func__);
    ACL_TRY(device_check_id(device, __func__));
    if (!devices[device].default_context)
        ACL_TRY(create_context(device, true, &devices[device].default_context, __func__));
    current = devices[device].default_context;
    return ACL_SUCCESS;
}

/* Clients ask in order to learn whether there is a context, so having none is no finding. */
static const struct context *probe_context(void) {
    const struct context *context = handle_peek(HANDLE_CONTEXT, current);
    if (!context)
        finding_set_recent("this thread has no context");
    return context;
}

aclError aclrtGetDevice(int32_t *device) {
    ENTER(__func__);
    ACL_TRY(POINTER_CHECK_OUTPUT(device));
    const struct context *context = probe_context();
    if (!context)
        return ACL_ERROR_RT_CONTEXT_NULL;
    *device = context->origin.device;
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *context) {
    ENTER(__func__);
    ACL_TRY(POINTER_CHECK_OUTPUT(context));
    *context = probe_context() ? current : NULL;
    return *context ? ACL_SUCCESS : ACL_ERROR_RT_CONTEXT_NULL;
}

aclError aclrtCreateContext(aclrtContext *context, int32_t device) {
    ENTER(__func__);
    ACL_TRY(POINTER_CHECK_OUTPUT(context));
    ACL_TRY(device_check_id(device, __func__));
    ACL_TRY(create_context(device, false, context, __func__));
    current = *context;
    return ACL_SUCCESS;
}

aclError aclrtSetCurrentContext(aclrtContext handle) {
    ENTER(__func__);
    const struct context *context = handle_find(HANDLE_CONTEXT, handle, __func__);
    if (!context)
        return ACL_ERROR_RT_INVALID_HANDLE;
    if (!context->is_default)
        ACL_TRY(device_check_origin(context->origin, "the context", __func__));
    current = handle;
    return ACL_SUCCESS;
}

aclError aclrtGetMemInfo(aclrtMemAttr attr UNUSED, size_t *free_bytes, size_t *total_bytes) {
    ENTER(__func__);
    struct context *context;
    ACL_TRY(POINTER_CHECK_OUTPUT(free_bytes));
    ACL_TRY(POINTER_CHECK_OUTPUT(total_bytes));
    ACL_TRY(device_current_context(&context, __func__));
    *total_bytes = settings_get()->memory_bytes;
    *free_bytes = settings_get()->memory_bytes - devices[context->origin.device].used_bytes;
    return ACL_SUCCESS;
}

aclError aclrtDeviceCanAccessPeer(int32_t *can, int32_t device, int32_t peer) {
    ENTER(__func__);
    ACL_TRY(POINTER_CHECK_OUTPUT(can));
    ACL_TRY(device_check_id(device, __func__));
    ACL_TRY(device_check_id(peer, __func__));
    *can = 1;
    return ACL_SUCCESS;
}

static aclError set_peer_access(int32_t peer, bool is_enabled, const char *call) {
    struct context *context;
    ACL_TRY(device_current_context(&context, call));
    ACL_TRY(device_check_id(peer, call));
    int device = context->origin.device;
    if (peer == device)
        return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "peer-repeat", call,
                           "npu%d is the current device, and so not a peer", peer);
    if (devices[device].reaches[peer] == is_enabled)
        return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "peer-repeat", call,
                           "access from npu%d to npu%d is already %s", device, peer,
                           is_enabled ? "enabled" : "disabled");
    devices[device].reaches[peer] = is_enabled;
    return ACL_SUCCESS;
}

aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags UNUSED) {
    ENTER(__func__);
    return set_peer_access(peer, true, __func__);
}

aclError aclrtDeviceDisablePeerAccess(int32_t peer) {
    ENTER(__func__);
    return set_peer_access(peer, false, __func__);
}
