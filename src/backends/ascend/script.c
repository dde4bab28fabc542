#include "backends/ascend/script.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct argument) == 24 + 8 * VIEW_RANK, "an argument has no padding");
_Static_assert(sizeof(struct stage_key) == 32, "a key has no padding");

void script_begin(struct script *script, void *scratch) {
    script->n_arguments = script->n_calls = script->scratch_bytes = script->most_scratch_bytes = 0;
    if (script->staged.failed)
        buf_free(&script->staged);
    buf_truncate(&script->staged, 0);
    interner_free(&script->staged_keys);
    script->scratch = (uintptr_t)scratch;
    script->has_failed = false;
}

void script_free(struct script *script) {
    free(script->arguments);
    buf_free(&script->staged);
    interner_free(&script->staged_keys);
    free(script->staged_offsets);
}

void script_add(struct script *script, enum aclnn_operator which, const struct argument *arguments,
                size_t n_arguments) {
    script->has_failed |=
        !ARRAY_RESERVE(script->arguments, script->capacity, script->n_arguments + 1 + n_arguments);
    if (script->has_failed)
        return;
    script->arguments[script->n_arguments++] =
        (struct argument){ARGUMENT_CALL, .rank = (uint32_t)n_arguments, .integer = which};
    memcpy(script->arguments + script->n_arguments, arguments, n_arguments * sizeof *arguments);
    script->n_arguments += n_arguments;
    script->n_calls++;
}

/* ---- Views ---- */

view view_reshaped(view whole, const size_t *shape, size_t rank) {
    view result = {whole.kind, whole.type, (uint32_t)rank, whole.is_staged, {whole.address}};
    for (size_t axis = rank, stride = 1; axis-- > 0; stride *= shape[axis]) {
        result.shape[axis] = (uint32_t)shape[axis];
        result.stride[axis] = (uint32_t)stride;
    }
    return result;
}

view view_at(const void *address, aclDataType type, const size_t *shape, size_t rank) {
    return view_reshaped((view){ARGUMENT_TENSOR, type, .address = (uintptr_t)address}, shape, rank);
}

view view_split(view whole, size_t run) {
    size_t last = whole.rank++ - 1;
    whole.shape[last] /= (uint32_t)run;
    whole.stride[last] = whole.shape[last + 1] = (uint32_t)run;
    whole.stride[last + 1] = 1;
    return whole;
}

view view_slice(view whole, size_t axis, size_t first, size_t count) {
    whole.address += first * whole.stride[axis] * acl_type_bits(whole.type) / 8;
    whole.shape[axis] = (uint32_t)count;
    return whole;
}

view view_select(view whole, size_t axis, size_t index) {
    whole = view_slice(whole, axis, index, 1);
    for (whole.rank--; axis < VIEW_RANK; axis++) {
        whole.shape[axis] = axis < whole.rank ? whole.shape[axis + 1] : 0;
        whole.stride[axis] = axis < whole.rank ? whole.stride[axis + 1] : 0;
    }
    return whole;
}

view view_repeated(view whole, size_t axis, size_t count) {
    for (size_t at = whole.rank++; at > axis; at--) {
        whole.shape[at] = whole.shape[at - 1];
        whole.stride[at] = whole.stride[at - 1];
    }
    whole.shape[axis] = (uint32_t)count;
    whole.stride[axis] = 0;
    return whole;
}

view view_transposed(view matrix) {
    return (view){matrix.kind,
                  matrix.type,
                  2,
                  matrix.is_staged,
                  {matrix.address},
                  {matrix.shape[1], matrix.shape[0]},
                  {matrix.stride[1], matrix.stride[0]}};
}

static size_t bytes_of(view contiguous) {
    return (size_t)contiguous.shape[0] * contiguous.stride[0] * acl_type_bits(contiguous.type) / 8;
}

/* ---- Memory ---- */

view script_scratch(struct script *script, aclDataType type, const size_t *shape, size_t rank) {
    view result = view_at(NULL, type, shape, rank);
    result.address = script->scratch + script->scratch_bytes;
    script->scratch_bytes += round_up(bytes_of(result), DEVICE_ALIGNMENT);
    script->most_scratch_bytes = max_size(script->most_scratch_bytes, script->scratch_bytes);
    return result;
}

void script_end_operator(struct script *script) {
    script->scratch_bytes = 0;
}

view script_stage(struct script *script, aclDataType type, const size_t *shape, size_t rank,
                  void *content) {
    view result = view_at(NULL, type, shape, rank);
    size_t n_bytes = round_up(bytes_of(result), CACHE_LINE);
    result.is_staged = true;
    result.address = script->staged.size;
    void *memory = buf_extend(&script->staged, n_bytes);
    script->has_failed |= !memory;
    if (memory)
        memset(memory, 0, n_bytes);
    memcpy(content, &memory, sizeof memory);
    return result;
}

view script_stage_once(struct script *script, struct stage_key key, aclDataType type,
                       const size_t *shape, size_t rank, void *content) {
    uint32_t words[sizeof key / sizeof(uint32_t)];
    memcpy(words, &key, sizeof key);
    size_t n_keys = script->staged_keys.n_keys;
    script->has_failed |=
        !ARRAY_RESERVE(script->staged_offsets, script->offset_capacity, n_keys + 1);
    uint32_t number = script->has_failed
                          ? INTERN_FAILED
                          : interner_add(&script->staged_keys, words, COUNT_OF(words));
    script->has_failed |= number == INTERN_FAILED;
    if (number == n_keys) {
        script->staged_offsets[number] = script->staged.size;
        return script_stage(script, type, shape, rank, content);
    }
    view result = view_at(NULL, type, shape, rank);
    result.is_staged = true;
    result.address = script->has_failed ? 0 : script->staged_offsets[number];
    memcpy(content, &(void *){NULL}, sizeof(void *));
    return result;
}

view script_stage_values(struct script *script, aclDataType type, const void *values,
                         size_t n_values) {
    void *content;
    view result = script_stage(script, type, DIMS(n_values), &content);
    if (content)
        memcpy(content, values, n_values * sizeof(uint32_t));
    return result;
}

/* ---- The graph's tensors ---- */

view script_rows(struct script *script, const struct tensor *matrix) {
    aclDataType type = matrix->type == DTYPE_I32 ? ACL_INT32 : ACL_FLOAT;
    size_t shape[] = {round_up(matrix->shape[0], ROW_TILE), matrix->shape[1]};
    if (!matrix->is_on_host) {
        view result = view_at(matrix->data, type, shape, 2);
        result.stride[0] = (uint32_t)matrix->stride[0];
        return result;
    }
    void *content;
    view result =
        script_stage_once(script, (struct stage_key){matrix->data}, type, shape, 2, &content);
    if (content)
        memcpy(content, matrix->data, matrix->shape[0] * dtype_row_bytes(matrix->type, shape[1]));
    return result;
}

view view_of_vector(const struct tensor *row) {
    return view_at(row->data, ACL_FLOAT, DIMS(row->shape[1]));
}

void script_convert(struct script *script, view from, view to) {
    if (from.type == to.type)
        CALL(script, InplaceCopy, to, from);
    else
        CALL(script, Cast, from, arg_integer((size_t)to.type), to);
}

view script_as(struct script *script, view x, aclDataType type) {
    if (x.type == type)
        return x;
    size_t shape[VIEW_RANK];
    for (size_t axis = 0; axis < x.rank; axis++)
        shape[axis] = x.shape[axis];
    view copy = script_scratch(script, type, shape, x.rank);
    script_convert(script, x, copy);
    return copy;
}
