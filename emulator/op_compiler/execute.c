/* aclopCompileAndExecute: gathers an operator's arguments by its row of the table. */
#include "acl/acl.h"
#include "acl/acl_op_compiler.h"
#include "base/suggestion.h"
#include "nnopbase/types.h"
#include "op_compiler/op.h"

#include <string.h>

/* The client's inputs or outputs. */
struct operands {
    const char *noun;
    aclError code;
    int count;
    const aclTensorDesc *const *descs;
    const aclDataBuffer *const *buffers;
};

/* Sets the description and the address. False if the operand is absent or wrong. */
static bool find_operand(struct op *op, const struct operands *all, int index, bool is_optional,
                         struct argument *argument) {
    if (op->error)
        return false;
    const struct description *d =
        index < all->count ? object_find(HANDLE_TENSOR_DESC, all->descs[index], OP_CALL) : NULL;
    if (index < all->count && !d)
        op->error = ACL_ERROR_INVALID_PARAM;
    if (!d || d->type == ACL_DT_UNDEFINED) {
        if (!is_optional)
            op_refuse(op, all->code, "%s %d is missing", all->noun, index);
        return false;
    }
    argument->description = *d;
    argument->description.is_on_host |= d->constant != NULL;
    argument->address = d->constant;
    if (d->constant)
        return true;
    const struct data_buffer *b = object_find(HANDLE_DATA_BUFFER, all->buffers[index], OP_CALL);
    if (!b)
        op->error = ACL_ERROR_INVALID_PARAM;
    else if (b->size_bytes < d->size_bytes || (d->size_bytes && !b->data))
        op_refuse(op, all->code, "%s %d takes %zu bytes, but its data buffer has %zu at %p",
                  all->noun, index, d->size_bytes, b->size_bytes, b->data);
    else
        argument->address = b->data;
    if (!op->error && d->is_on_host && d->size_bytes)
        op->error = object_check_host(argument->address, all->noun, OP_CALL);
    return !op->error;
}

static void make_tensor(struct op *op, struct argument *argument) {
    const struct description *d = &argument->description;
    if (d->is_on_host && d->size_bytes)
        argument->address = op_upload(op, argument->address, d->size_bytes);
    argument->tensor = op_view(op, argument, d->rank, d->shape, NULL, 0);
}

static void gather_list(struct op *op, const struct operands *inputs, struct argument *argument) {
    size_t n_items = max_size((size_t)inputs->count, 1);
    struct argument *items = arena_array(&op->arena, n_items, sizeof *items);
    if (!items) {
        op_refuse(op, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of host memory");
        return;
    }
    for (size_t i = 0; i < n_items; i++)
        if (find_operand(op, inputs, (int)i, false, &items[i]))
            make_tensor(op, &items[i]);
    if (!op->error)
        argument->tensors = op_list(op, items, n_items);
}

static aclError fetch(const struct op *op, void *values, const struct argument *argument) {
    size_t size = argument->description.size_bytes;
    if (!argument->description.is_on_host) {
        aclError error = aclrtSynchronizeStream(op->stream);
        return error
                   ? error
                   : aclrtMemcpy(values, size, argument->address, size, ACL_MEMCPY_DEVICE_TO_HOST);
    }
    aclError error = npu_check_readable(argument->address, size, "inputs", OP_CALL);
    if (!error)
        memcpy(values, argument->address, size);
    return error;
}

/* An input that is a parameter. */
static void read_input(struct op *op, enum parameter_kind kind, int index,
                       struct argument *argument) {
    const struct description *d = &argument->description;
    bool is_scalar = kind == PARAMETER_SCALAR, is_list = kind == PARAMETER_INTEGERS;
    if ((is_list ? d->n_elements > OP_MAX_INTEGERS : d->n_elements != 1) ||
        (!is_scalar && !type_is(d->type, TYPES_INDEX))) {
        op_refuse(op, ACL_ERROR_OP_INPUT_NOT_MATCH, "input %d must be %s%s, not %zu of %s", index,
                  is_list ? "a short list" : "one element", is_scalar ? "" : " of INT32 or INT64",
                  d->n_elements, type_name(d->type));
        return;
    }
    union {
        int32_t narrow[OP_MAX_INTEGERS];
        int64_t wide[OP_MAX_INTEGERS];
    } values = {0};
    if (d->size_bytes)
        op->error = fetch(op, &values, argument);
    if (is_scalar)
        argument->scalar = op_scalar(op, &values, d->type);
    argument->n_integers = d->n_elements;
    for (size_t i = 0; i < d->n_elements; i++)
        argument->integers[i] = d->type == ACL_INT32 ? values.narrow[i] : values.wide[i];
}

/* The newest of that name. */
static const struct attribute *find_attribute(const struct attribute *newest, const char *name) {
    while (newest && strcmp(newest->name, name) != 0)
        newest = newest->next;
    return newest;
}

static bool is_default(const struct attribute *given, const struct parameter *parameter) {
    if (given->text || parameter->default_text)
        return given->text && parameter->default_text &&
               strcmp(given->text, parameter->default_text) == 0;
    for (size_t i = 0; i < given->n_integers; i++)
        if ((double)given->integers[i] != parameter->default_number)
            return false;
    return given->integers || given->real == parameter->default_number;
}

static void read_attribute(struct op *op, const struct parameter *parameter,
                           const struct attribute *given, struct argument *argument) {
    const char *problem = NULL;
    bool is_scalar = parameter->kind == PARAMETER_SCALAR;
    if (!given) {
        problem = parameter->is_optional ? NULL : "is missing";
        argument->number = parameter->default_number;
        argument->integers[argument->n_integers++] = (int64_t)parameter->default_number;
    } else if (parameter->kind == PARAMETER_FIXED) {
        problem = is_default(given, parameter) ? NULL : "is supported only with its default value";
    } else if (given->text || (!given->integers && !is_scalar)) {
        problem = is_scalar ? "must be a number" : "must be an integer or a list of them";
    } else if (!given->integers) {
        argument->number = given->real;
    } else if (parameter->kind == PARAMETER_INTEGERS ? given->n_integers > OP_MAX_INTEGERS
                                                     : given->n_integers != 1) {
        problem = "has the wrong number of values";
    } else {
        argument->n_integers = given->n_integers;
        memcpy(argument->integers, given->integers, given->n_integers * sizeof(int64_t));
        argument->number = (double)argument->integers[0];
    }
    if (problem)
        op_refuse(op, ACL_ERROR_OP_ATTR_NOT_MATCH, "the attribute \"%s\" %s", parameter->attribute,
                  problem);
    else if (is_scalar)
        argument->scalar = op_scalar(op, &argument->number, ACL_DOUBLE);
}

/* An attribute that was ignored could change the result. Those with an underscore in front are
 * hints for the vendor's compiler. */
static void refuse_unknown_attributes(struct op *op, const struct op_type *type,
                                      const struct attribute *newest) {
    for (const struct attribute *given = newest; given; given = given->next) {
        bool is_known = given->name[0] == '_';
        for (size_t i = 0; i < OP_MAX_PARAMETERS; i++) {
            const char *name = type->parameters[i].attribute;
            is_known |= name && strcmp(name, given->name) == 0;
        }
        if (!is_known)
            op_refuse(op, ACL_ERROR_OP_ATTR_NOT_MATCH, "the emulator knows no attribute \"%s\"",
                      given->name);
    }
}

static void gather_arguments(struct op *op, const struct op_type *type,
                             const struct operands *inputs, const struct attribute *newest) {
    int n_taken = 0;
    for (size_t i = 0; i < OP_MAX_PARAMETERS && type->parameters[i].kind && !op->error; i++) {
        const struct parameter *parameter = &type->parameters[i];
        struct argument *argument = &op->in[i];
        if (parameter->attribute) {
            read_attribute(op, parameter, find_attribute(newest, parameter->attribute), argument);
        } else if (parameter->kind == PARAMETER_TENSORS) {
            gather_list(op, inputs, argument);
            n_taken = inputs->count;
        } else if (find_operand(op, inputs, n_taken++, parameter->is_optional, argument)) {
            if (parameter->kind == PARAMETER_TENSOR)
                make_tensor(op, argument);
            else
                read_input(op, parameter->kind, n_taken - 1, argument);
        }
        argument->integer = argument->integers[0];
        if (parameter->kind == PARAMETER_INTEGERS)
            argument->array = op_array(op, argument->integers, argument->n_integers);
    }
    for (int i = n_taken; i < inputs->count; i++)
        if (find_operand(op, inputs, i, true, &(struct argument){0}))
            op_refuse(op, inputs->code, "it takes %d inputs, not %d", n_taken, inputs->count);
}

static void gather_outputs(struct op *op, const struct op_type *type,
                           const struct operands *outputs) {
    if (outputs->count != 1 + type->n_more_outputs)
        op_refuse(op, outputs->code, "it has %d outputs, not %d", 1 + type->n_more_outputs,
                  outputs->count);
    for (int i = 0; i < outputs->count && find_operand(op, outputs, i, false, &op->out[i]); i++)
        if (op->out[i].description.is_on_host)
            op_refuse(op, outputs->code, "output %d must be on the device", i);
        else
            make_tensor(op, &op->out[i]);
}

static const struct op_type *find_type(const char *name) {
    struct suggestion suggestion = {name, strlen(name)};
    for (size_t i = 0; i < n_op_types; i++) {
        if (strcmp(op_types[i].name, name) == 0)
            return &op_types[i];
        suggestion_offer(&suggestion, op_types[i].name);
    }
    npu_error(ACL_ERROR_OP_NOT_FOUND, "unimplemented", OP_CALL,
              "the emulator has no operator type \"%s\"%s%s", name,
              suggestion.best ? "; the nearest is " : "", suggestion.best ? suggestion.best : "");
    return NULL;
}

aclError aclopCompileAndExecute(const char *type_name, int n_inputs,
                                const aclTensorDesc *const input_descs[],
                                const aclDataBuffer *const input_buffers[], int n_outputs,
                                const aclTensorDesc *const output_descs[],
                                aclDataBuffer *const output_buffers[], const aclopAttr *attr,
                                UNUSED aclopEngineType engine, UNUSED aclopCompileType compile_type,
                                UNUSED const char *path, aclrtStream stream) {
    if (!type_name || n_inputs < 0 || (n_inputs && (!input_descs || !input_buffers)) ||
        !output_descs || !output_buffers)
        return npu_error(ACL_ERROR_INVALID_PARAM, "parameter", OP_CALL,
                         "the type or an array of operands is NULL, or a count is negative");
    if (object_check_host(type_name, "type_name", OP_CALL) ||
        (n_inputs && (object_check_host(input_descs, "input_descs", OP_CALL) ||
                      object_check_host(input_buffers, "input_buffers", OP_CALL))) ||
        object_check_host(output_descs, "output_descs", OP_CALL) ||
        object_check_host(output_buffers, "output_buffers", OP_CALL))
        return ACL_ERROR_INVALID_PARAM;
    const struct op_type *type = find_type(type_name);
    if (!type)
        return ACL_ERROR_OP_NOT_FOUND;
    const struct attributes *attributes =
        attr ? object_find(HANDLE_ATTRIBUTES, attr, OP_CALL) : NULL;
    if (attr && !attributes)
        return ACL_ERROR_INVALID_PARAM;

    struct op op = {type->name, stream};
    struct operands inputs = {"input", ACL_ERROR_OP_INPUT_NOT_MATCH, n_inputs, input_descs,
                              input_buffers};
    struct operands outputs = {"output", ACL_ERROR_OP_OUTPUT_NOT_MATCH, n_outputs, output_descs,
                               (const aclDataBuffer *const *)output_buffers};
    const struct attribute *newest = attributes ? attributes->newest : NULL;
    refuse_unknown_attributes(&op, type, newest);
    gather_outputs(&op, type, &outputs);
    gather_arguments(&op, type, &inputs, newest);
    if (!op.error)
        type->plan(&op, op.in, op.out[0].tensor);
    return op_finish(&op);
}

aclError aclopCompileAndExecuteV2(const char *type, int n_inputs, aclTensorDesc *input_descs[],
                                  aclDataBuffer *inputs[], int n_outputs,
                                  aclTensorDesc *output_descs[], aclDataBuffer *outputs[],
                                  aclopAttr *attr, aclopEngineType engine,
                                  aclopCompileType compile_type, const char *path,
                                  aclrtStream stream) {
    return aclopCompileAndExecute(type, n_inputs, (const aclTensorDesc *const *)input_descs,
                                  (const aclDataBuffer *const *)inputs, n_outputs,
                                  (const aclTensorDesc *const *)output_descs, outputs, attr, engine,
                                  compile_type, path, stream);
}
