#include "backends/ascend/library.h"

#include "base/buf.h"
#include "base/loaded.h"
#include "base/path.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define USUAL_ROOT "/usr/local/Ascend/ascend-toolkit/latest"
#define HCCL_FILE "libhccl.so"

static const char *const files[] = {"libascendcl.so", "libnnopbase.so", "libopapi.so"};

static const char *const operator_names[] = {
#define X(name, ...) "aclnn" #name,
    ACLNN_OPERATORS(X)
#undef X
};
_Static_assert(N_ACLNN_OPERATORS <= 64, "a set of operators is one word");

/* ---- Loading ---- */

/* With no root, the system's own search applies. Notes in `tried` what went wrong. */
static bool open_files(const char *root, void *handles[COUNT_OF(files)], struct buf *tried) {
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char *path = str_format("%s%s%s", root ? root : "", root ? "/lib64/" : "", files[i]);
        handles[i] = path ? dlopen(path, RTLD_NOW | RTLD_NODELETE) : NULL;
        const char *cause = handles[i] ? NULL : dlerror();
        if (cause)
            buf_printf(tried, "%s%s%.*s", tried->size ? "; " : "",
                       root ? "" : "on the library path, ",
                       (int)(strstr(cause, ": cannot open") && path && str_starts_with(cause, path)
                                 ? strlen(path)
                                 : strlen(cause)),
                       cause);
        free(path);
        if (!handles[i])
            return false;
    }
    return true;
}

static isotile_status find_files(void *handles[COUNT_OF(files)], isotile_error *err) {
    const char *named[] = {getenv("ASCEND_TOOLKIT_HOME"), getenv("ASCEND_HOME_PATH")};
    struct buf tried = {0};
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(named) && !is_found; i++)
        is_found = named[i] && named[i][0] && open_files(named[i], handles, &tried);
    is_found =
        is_found || open_files(NULL, handles, &tried) || open_files(USUAL_ROOT, handles, &tried);
    if (!is_found)
        error_write(err, ISOTILE_ERR_NOT_FOUND,
                    "--device ascend needs CANN or isotile's emulator: source the set_env.sh of "
                    "either, which sets ASCEND_TOOLKIT_HOME. These could not be loaded: %s",
                    tried.data ? tried.data : files[0]);
    buf_free(&tried);
    return is_found ? ISOTILE_OK : ISOTILE_ERR_NOT_FOUND;
}

/* ISOTILE_ASCEND_WITHOUT lists functions to do without, as if the release lacked them. */
void *cann_find(const struct cann *cann, const char *name) {
    for (const char *at = getenv("ISOTILE_ASCEND_WITHOUT"); at && *at; at += *at == ',') {
        size_t n_bytes = strcspn(at, ",");
        if (n_bytes == strlen(name) && memcmp(at, name, n_bytes) == 0)
            return NULL;
        at += n_bytes;
    }
    void *function = NULL;
    for (size_t i = 0; i < COUNT_OF(files) && !function; i++)
        function = dlsym(cann->libraries[i], name);
    return function;
}

bool cann_find_operator(const struct cann *cann, const char *name, void **first_phase,
                        void **second_phase) {
    char first_name[80];
    snprintf(first_name, sizeof first_name, "%sGetWorkspaceSize", name);
    *first_phase = cann_find(cann, first_name);
    *second_phase = cann_find(cann, name);
    return *first_phase && *second_phase;
}

/* It must be of the same release as ACL, so the first place to look is beside that. */
isotile_status cann_find_hccl(const struct cann *cann, const char *name, void *function_pointer,
                              isotile_error *err) {
    Dl_info acl;
    const char *beside = dladdr((void *)cann->aclInit, &acl) ? acl.dli_fname : "";
    char *path = str_format("%.*s" HCCL_FILE, (int)(path_name(beside) - beside), beside);
    if (!path)
        return error_no_memory(err);
    void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    free(path);
    if (!library) {
        error_write(err, ISOTILE_ERR_NOT_FOUND,
                    "several NPUs need HCCL, which is part of CANN's toolkit: %s", dlerror());
        if (!(library = dlopen(HCCL_FILE, RTLD_NOW | RTLD_NODELETE)))
            return ISOTILE_ERR_NOT_FOUND;
    }
    void *function = dlsym(library, name);
    if (!function)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "this release of HCCL has no %s; install a newer one", name);
    memcpy(function_pointer, &function, sizeof function);
    return ISOTILE_OK;
}

/* Returns the name of one that is missing, or NULL. */
static const char *find_all(struct cann *cann, bool for_graphs) {
#define X(name) {#name, offsetof(struct cann, name)},
    static const struct entry {
        const char *name;
        size_t offset;
    } required[] = {CANN_FUNCTIONS(X)}, graphs[] = {CANN_GRAPH_FUNCTIONS(X)};
#undef X
    const struct entry *entries = for_graphs ? graphs : required;
    for (size_t i = 0; i < (for_graphs ? COUNT_OF(graphs) : COUNT_OF(required)); i++) {
        void *function = cann_find(cann, entries[i].name);
        if (!function)
            return entries[i].name;
        memcpy((char *)cann + entries[i].offset, &function, sizeof function);
    }
    return NULL;
}

/* No call gives the operators' version in every release, so their file's size stands for it. */
static isotile_status find_release(void *operators, uint64_t *release, isotile_error *err) {
    errno = 0;
    char *path = loaded_library_file(operators);
    if (!path && errno == ENOMEM)
        return error_no_memory(err);
    struct stat file;
    bool is_known = path && stat(path, &file) == 0;
    free(path);
    *release = is_known ? (uint64_t)file.st_size : 0;
    return ISOTILE_OK;
}

isotile_status cann_load(struct cann *cann, isotile_error *err) {
    *cann = (struct cann){0};
    TRY(find_files(cann->libraries, err));
    const char *missing = find_all(cann, false);
    if (missing)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "this release of CANN has no %s; install a newer one", missing);
    TRY(find_release(cann->libraries[COUNT_OF(files) - 1], &cann->release, err));
    cann->has_graphs = !find_all(cann, true);
    for (size_t i = 0; i < N_ACLNN_OPERATORS; i++) {
        size_t n_bytes = strlen(cann->missing);
        if (cann_find_operator(cann, operator_names[i], &cann->first_phases[i],
                               &cann->second_phases[i]))
            cann->operators |= (uint64_t)1 << i;
        else
            snprintf(cann->missing + n_bytes, sizeof cann->missing - n_bytes, "%s%s",
                     n_bytes ? ", " : "", operator_names[i]);
    }
    aclError code = cann->aclInit(NULL);
    return cann_check(cann, code == ACL_ERROR_REPEAT_INITIALIZE ? ACL_SUCCESS : code, "aclInit",
                      err);
}

/* ---- Calling ---- */

isotile_status cann_check(const struct cann *cann, aclError code, const char *call,
                          isotile_error *err) {
    if (code == ACL_SUCCESS)
        return ISOTILE_OK;
    const char *message = cann->aclGetRecentErrMsg();
    isotile_status status =
        code == ACL_ERROR_RT_MEMORY_ALLOCATION ? ISOTILE_ERR_MEMORY : ISOTILE_ERR_DEVICE;
    return error_set(err, status, "ascend: %s failed with code %d%s%s", call, code,
                     message && message[0] ? ": " : "", message ? message : "");
}

size_t acl_type_bits(aclDataType type) {
    return type == ACL_INT4                                               ? 4
           : type == ACL_INT8 || type == ACL_UINT8 || type == ACL_BOOL    ? 8
           : type == ACL_FLOAT16 || type == ACL_BF16 || type == ACL_INT16 ? 16
           : type == ACL_INT64 || type == ACL_DOUBLE                      ? 64
                                                                          : 32;
}

/* The storage begins at an aligned address, and the view at an offset within it. */
aclTensor *cann_describe(const struct cann *cann, uintptr_t address, aclDataType type, size_t rank,
                         const int64_t *shape, const int64_t *strides) {
    int64_t offset = (int64_t)(address % CACHE_LINE * 8 / acl_type_bits(type)),
            n_stored = offset + 1;
    for (size_t axis = 0; axis < rank; axis++)
        n_stored += shape[axis] ? (shape[axis] - 1) * strides[axis] : 0;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the host never reads there */
    void *storage = (void *)(address - address % CACHE_LINE);
    return cann->aclCreateTensor(shape, rank, type, strides, offset, ACL_FORMAT_ND, &n_stored, 1,
                                 storage);
}

static aclnnStatus plan(const struct cann *cann, enum aclnn_operator which,
                        const union aclnn_operand *operands, uint64_t *workspace_bytes,
                        aclOpExecutor **executor) {
#define D(place) operands[place].descriptor
#define I(place) operands[place].integer
#define R(place) operands[place].real
#define X(name, ...)                                                                               \
    case ACLNN_##name:                                                                             \
        return ((__typeof__(aclnn##name##GetWorkspaceSize) *)cann->first_phases[which])(           \
            __VA_ARGS__, workspace_bytes, executor);
    switch (which) {
        ACLNN_OPERATORS(X)
    default:
        return ACL_ERROR_INVALID_PARAM;
    }
}

isotile_status cann_plan(const struct cann *cann, enum aclnn_operator which,
                         const union aclnn_operand *operands, uint64_t *workspace_bytes,
                         aclOpExecutor **executor, isotile_error *err) {
    assert(which < N_ACLNN_OPERATORS);
    return cann_check(cann, plan(cann, which, operands, workspace_bytes, executor),
                      operator_names[which], err);
}

isotile_status cann_launch(const struct cann *cann, enum aclnn_operator which, void *workspace,
                           uint64_t workspace_bytes, aclOpExecutor *executor, aclrtStream stream,
                           isotile_error *err) {
    __typeof__(aclnnAdd) *launch = (__typeof__(aclnnAdd) *)cann->second_phases[which];
    return cann_check(cann, launch(workspace, workspace_bytes, executor, stream),
                      operator_names[which], err);
}
