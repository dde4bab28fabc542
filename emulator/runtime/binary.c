#include "binary.h"

#include "base/file.h"
#include "base/fpenv.h"
#include "handle.h"
#include "parameters.h"
#include "pointer.h"
#include "tile/pipe/file.h"
#include "tile/sim/simulate.h"

#include <stdlib.h>

/* The simulator's name for the chip of aclrtGetSocName. */
#define EMULATED_CHIP "ascend-a2"

struct binary *binary_retain(struct binary *binary) {
    atomic_fetch_add_explicit(&binary->n_references, 1, memory_order_relaxed);
    return binary;
}

void binary_release(struct binary *binary) {
    if (atomic_fetch_sub(&binary->n_references, 1) > 1)
        return;
    tile_program_destroy(binary->program);
    free(binary);
}

struct source {
    const char *name;
    struct slice text;
    struct binary *binary;
};

static void read_program(struct tile_program *program, void *context) {
    const struct source *source = context;
    const char *name = tile_copy_text(program, source->name, strlen(source->name));
    struct scanner s = scanner_of_file(program, name, source->text);
    if (!pipe_is_file(&s))
        tile_malformed(program, "this is no pipe program, and the emulator runs no machine code; "
                                "make one with: isotile compile --target " EMULATED_CHIP);
    pipe_read(&s);
    program->reading.file = NULL;
    if (strcmp(program->chip->name, EMULATED_CHIP) != 0)
        tile_fail(program, program->reading, ISOTILE_ERR_UNSUPPORTED,
                  "%s is a pipe program for %s, but the emulator's %s is an " EMULATED_CHIP
                  "; compile the kernel for that",
                  name, program->chip->name, aclrtGetSocName());
    source->binary->name = program->name;
    parameters_describe(program, source->binary);
    sim_prepare(program, NULL);
}

static aclError refuse(const isotile_error *err, const char *call) {
    if (err->status == ISOTILE_ERR_MEMORY)
        return finding_no_memory(call);
    return finding_error(ACL_ERROR_INVALID_PARAM, "bad-binary", call, "%s", err->message);
}

static aclError fill(struct source *source, aclrtBinHandle *out, const char *call) {
    struct binary *binary = source->binary;
    isotile_error err;
    if (!(binary->program = tile_program_create()))
        return finding_no_memory(call);
    fpenv callers = fpenv_enter();
    isotile_status status = tile_try(binary->program, read_program, source, &err);
    fpenv_leave(callers);
    if (status != ISOTILE_OK)
        return refuse(&err, call);
    binary->function = handle_create(HANDLE_FUNCTION, binary);
    *out = binary->function ? handle_create(HANDLE_BINARY, binary) : NULL;
    if (*out)
        return ACL_SUCCESS;
    handle_destroy(binary->function, call);
    return finding_no_memory(call);
}

static aclError load(const char *name, struct slice text, aclrtBinHandle *out, const char *call) {
    struct context *context;
    ACL_TRY(device_current_context(&context, call));
    struct binary *binary = malloc(sizeof *binary);
    if (!binary)
        return finding_no_memory(call);
    *binary = (struct binary){.n_references = 1, .origin = context->origin};
    aclError code = fill(&(struct source){name, text, binary}, out, call);
    if (code != ACL_SUCCESS)
        binary_release(binary);
    return code;
}

static aclError check_request(const aclrtBinaryLoadOptions *options, aclrtBinHandle *out,
                              const char *call) {
    ACL_TRY(pointer_check(out, sizeof *out, true, "binary", call));
    *out = NULL;
    if (!options)
        return ACL_SUCCESS;
    ACL_TRY(pointer_check(options, sizeof *options, false, "options", call));
    if (options->numOpt)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "a pipe program takes no load options; pass NULL");
    return ACL_SUCCESS;
}

aclError aclrtBinaryLoadFromData(const void *data, size_t n_bytes,
                                 const aclrtBinaryLoadOptions *options, aclrtBinHandle *binary) {
    ENTER(__func__);
    ACL_TRY(check_request(options, binary, __func__));
    ACL_TRY(pointer_check(data, n_bytes, false, "data", __func__));
    struct slice text = {data, n_bytes};
    if (text.size && !text.data[text.size - 1]) /* the size of a string literal */
        text.size--;
    return load("pipe program", text, binary, __func__);
}

aclError aclrtBinaryLoadFromFile(const char *path, aclrtBinaryLoadOptions *options,
                                 aclrtBinHandle *binary) {
    ENTER(__func__);
    ACL_TRY(check_request(options, binary, __func__));
    ACL_TRY(pointer_check(path, 1, false, "path", __func__));
    struct buf text = {0};
    isotile_error err;
    lock_drop(); /* the file may be a pipe */
    isotile_status status = file_read_lines(path, &text, &err);
    lock_take();
    aclError code =
        status == ISOTILE_OK
            ? load(path, (struct slice){text.data ? text.data : "", text.size}, binary, __func__)
            : refuse(&err, __func__);
    buf_free(&text);
    return code;
}

static aclError find(enum handle_kind kind, const void *handle, struct binary **binary,
                     const char *call) {
    *binary = handle_find(kind, handle, call);
    return *binary ? device_check_origin((*binary)->origin, "the binary", call)
                   : ACL_ERROR_RT_INVALID_HANDLE;
}

aclError aclrtBinaryUnLoad(aclrtBinHandle handle) {
    ENTER(__func__);
    struct binary *binary;
    ACL_TRY(find(HANDLE_BINARY, handle, &binary, __func__));
    handle_destroy(binary->function, __func__);
    handle_destroy(handle, __func__);
    binary_release(binary);
    return ACL_SUCCESS;
}

aclError aclrtBinaryGetFunction(aclrtBinHandle handle, const char *name,
                                aclrtFuncHandle *function) {
    ENTER(__func__);
    struct binary *binary;
    ACL_TRY(POINTER_CHECK_OUTPUT(function));
    *function = NULL;
    ACL_TRY(pointer_check(name, 1, false, "name", __func__));
    ACL_TRY(find(HANDLE_BINARY, handle, &binary, __func__));
    if (strcmp(name, binary->name) != 0)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "the binary's kernel is \"%.200s\", and not \"%.200s\"", binary->name,
                             name);
    *function = binary->function;
    return ACL_SUCCESS;
}

aclError aclrtFunctionGetParamCount(const void *function, size_t *count) {
    ENTER(__func__);
    struct binary *binary;
    ACL_TRY(POINTER_CHECK_OUTPUT(count));
    ACL_TRY(find(HANDLE_FUNCTION, function, &binary, __func__));
    *count = binary->n_parameters;
    return ACL_SUCCESS;
}

aclError aclrtFunctionGetParamInfo(const void *function, size_t index, size_t *offset,
                                   size_t *n_bytes) {
    ENTER(__func__);
    struct binary *binary;
    ACL_TRY(POINTER_CHECK_OUTPUT(offset));
    ACL_TRY(POINTER_CHECK_OUTPUT(n_bytes));
    ACL_TRY(find(HANDLE_FUNCTION, function, &binary, __func__));
    if (index >= binary->n_parameters)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "the index is %zu, but the kernel %.200s has %zu parameters", index,
                             binary->name, binary->n_parameters);
    *offset = binary->parameters[index].offset;
    *n_bytes = binary->parameters[index].n_bytes;
    return ACL_SUCCESS;
}

aclError binary_find_to_launch(const void *function, struct binary **binary, const char *call) {
    struct context *context;
    ACL_TRY(find(HANDLE_FUNCTION, function, binary, call));
    ACL_TRY(device_current_context(&context, call));
    if (context->origin.device != (*binary)->origin.device)
        return finding_error(ACL_ERROR_RT_STREAM_CONTEXT, "wrong-context", call,
                             "the kernel %.200s was loaded on npu%d; load it on npu%d too",
                             (*binary)->name, (*binary)->origin.device, context->origin.device);
    return ACL_SUCCESS;
}
