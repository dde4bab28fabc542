#include "api/arrays/call.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    enum dtype dtype;
} type_table[] = {
    [ISOTILE_F32] = {"f32", DTYPE_F32}, [ISOTILE_F16] = {"f16", DTYPE_F16},
    [ISOTILE_I32] = {"i32", DTYPE_I32}, [ISOTILE_I16] = {"i16", DTYPE_I16},
    [ISOTILE_I8] = {"i8", DTYPE_I8},    [ISOTILE_U32] = {"u32", DTYPE_I32},
};

void call_begin(struct call *call, isotile_ops *ops, enum op_kind kind, void *args,
                size_t args_size, const void *given, isotile_error *err) {
    *call = (struct call){ops, err, .op = {kind}};
    call->op.out[ARRAY_REPORT] = tensor_matrix(&call->report, DTYPE_I32, 1, 1);
    memset(args, 0, args_size);
    call_require(call, ops && given, ISOTILE_ERR_INVALID, "%s is NULL", ops ? "args" : "ops");
    if (call->status == ISOTILE_OK)
        call->status = api_read_struct(args, args_size, given, err);
}

unsigned call_same_type(isotile_type type) {
    return type > 0 && (size_t)type < COUNT_OF(type_table) ? TYPE_BIT(type) : 0;
}

static isotile_status wrong_type(const char *name, isotile_type type, unsigned types,
                                 isotile_error *err) {
    char accepted[64] = "";
    for (size_t t = 1, n = 0; t < COUNT_OF(type_table); t++)
        if (types & TYPE_BIT(t))
            n += (size_t)snprintf(accepted + n, sizeof accepted - n, "%s%s",
                                  n == 0             ? ""
                                  : types >> (t + 1) ? ", "
                                                     : " or ",
                                  type_table[t].name);
    if (!call_same_type(type))
        return error_set(err, ISOTILE_ERR_TYPE, "%s is absent or has no known type; it must be %s",
                         name, accepted);
    return error_set(err, ISOTILE_ERR_TYPE, "%s is %s; it must be %s", name, type_table[type].name,
                     accepted);
}

static void bind_array(struct call *call, struct tensor *operand, const char *name,
                       isotile_view view, unsigned types, size_t length) {
    if (call->status == ISOTILE_OK && !(call_same_type(view.type) & types))
        call->status = wrong_type(name, view.type, types, call->err);
    if (call->status != ISOTILE_OK)
        return;
    enum dtype type = type_table[view.type].dtype;
    call_require(call, view.length <= INT32_MAX, ISOTILE_ERR_INVALID,
                 "%s has %zu elements; an array must have fewer than 2^31", name, view.length);
    call_require(call, length == ANY_LENGTH || view.length == length, ISOTILE_ERR_INVALID,
                 "%s has %zu elements; it must have %zu", name, view.length, length);
    call_require(call, view.data || view.length == 0, ISOTILE_ERR_INVALID,
                 "%s has %zu elements, but its data is NULL", name, view.length);
    call_require(call, view.length == 0 || (uintptr_t)view.data % element_bytes(type) == 0,
                 ISOTILE_ERR_INVALID, "%s is not aligned to its elements", name);
    static const int32_t nothing; /* an operand's data is never NULL */
    *operand = tensor_matrix((void *)(view.length ? view.data : &nothing), type, 1, view.length);
}

void call_input(struct call *call, size_t slot, const char *name, isotile_view view, unsigned types,
                size_t length) {
    call->names[slot] = name;
    bind_array(call, &call->op.in[slot], name, view, types, length);
}

void call_output(struct call *call, size_t slot, const char *name, isotile_span span,
                 unsigned types, size_t length) {
    call->names[OP_MAX_INPUTS + slot] = name;
    bind_array(call, &call->op.out[slot], name, (isotile_view){span.data, span.length, span.type},
               types, length);
}

void call_check_flags(struct call *call, uint64_t flags, uint64_t known) {
    if (call->status == ISOTILE_OK)
        call->status = api_check_flags(flags, known, call->err);
}

void call_check_scalar(struct call *call, const char *name, double value) {
    call_require(call,
                 element_is_float(call->op.in[ARRAY_X].type) ||
                     (fabs(value) <= 0x1p53 && value == floor(value)),
                 ISOTILE_ERR_INVALID,
                 "%s is %g; with integer data it must be a whole number of at most 2^53", name,
                 value);
}

void call_check_indices(struct call *call, const char *name, isotile_view indices, size_t bound) {
    if (call->status != ISOTILE_OK)
        return;
    const uint32_t *all = indices.data;
    size_t at = 0;
    for (uint32_t any = 0, limit = (uint32_t)bound; at + CACHE_LINE <= indices.length;
         at += CACHE_LINE) {
        for (size_t i = 0; i < CACHE_LINE; i++) /* without a branch, so that it is vectorised */
            any |= all[at + i] >= limit;
        if (any)
            break;
    }
    while (at < indices.length && all[at] < bound)
        at++;
    call_require(call, at == indices.length, ISOTILE_ERR_INDEX,
                 "%s[%zu] is %" PRId64 "; it must be at least 0 and below %zu", name, at,
                 indices.type == ISOTILE_U32 ? (int64_t)all[at] : (int32_t)all[at], bound);
}

static uintptr_t end_of(const struct tensor *array) {
    return (uintptr_t)array->data + array->shape[0] * array->shape[1] * element_bytes(array->type);
}

void call_check_overlaps(struct call *call, unsigned replaceable) {
    for (size_t o = OP_MAX_INPUTS; o < COUNT_OF(call->names); o++) {
        const struct tensor *out = &call->op.out[o - OP_MAX_INPUTS];
        for (size_t i = 0; call->names[o] && i < o; i++) {
            const struct tensor *other =
                i < OP_MAX_INPUTS ? &call->op.in[i] : &call->op.out[i - OP_MAX_INPUTS];
            bool is_apart = !call->names[i] || end_of(other) <= (uintptr_t)out->data ||
                            end_of(out) <= (uintptr_t)other->data;
            bool replaces =
                replaceable >> i & 1 && out->data == other->data && out->type == other->type;
            call_require(call, is_apart || replaces, ISOTILE_ERR_INVALID, "%s overlaps %s",
                         call->names[o], call->names[i]);
        }
    }
}

isotile_status call_run(struct call *call, unsigned replaceable) {
    call_check_overlaps(call, replaceable);
    if (call->status == ISOTILE_OK)
        call->status = call_launch(call->ops, &call->op, call->err);
    return call->status;
}
