/* Opens each model that the arguments name, and prints one line of JSON for each: the error, or
 * the metadata and the tensors. */
#include "base/json.h"
#include "formats/checkpoint.h"

#include <stdio.h>

static json_t *describe_item(const struct gguf_value *value, size_t index) {
    switch (value->kind) {
    case GGUF_INTEGER:
        return json_integer(gguf_item_integer(value, index));
    case GGUF_BOOL:
        return json_boolean(gguf_item_integer(value, index));
    case GGUF_FLOAT:
        return json_real(gguf_item_float(value, index));
    case GGUF_STRING: {
        struct gguf_string string = gguf_item_string(value, index);
        return json_stringn(string.text, string.n_bytes);
    }
    default:
        return json_null();
    }
}

static json_t *describe_metadata(const struct gguf *gguf) {
    json_t *metadata = json_object();
    size_t n_values = 0;
    const struct gguf_value *values = gguf ? gguf_values(gguf, &n_values) : NULL;
    for (size_t i = 0; i < n_values; i++) {
        const struct gguf_value *value = gguf_find(gguf, values[i].key);
        json_t *described = value->is_array ? json_array() : describe_item(value, 0);
        for (size_t item = 0; value->is_array && item < value->n_items; item++)
            json_array_append_new(described, describe_item(value, item));
        json_object_set_new(metadata, value->key, described);
    }
    return metadata;
}

static json_t *describe_tensors(const struct checkpoint *checkpoint) {
    json_t *described = json_object();
    size_t n_tensors;
    const struct stored_tensor *tensors = checkpoint_tensors(checkpoint, &n_tensors);
    for (size_t i = 0; i < n_tensors; i++) {
        const struct stored_tensor *tensor = checkpoint_find(checkpoint, tensors[i].name);
        json_t *shape = json_array();
        for (size_t dim = 0; dim < tensor->n_dims; dim++)
            json_array_append_new(shape, json_integer((json_int_t)tensor->shape[dim]));
        json_object_set_new(
            described, tensor->name,
            json_pack("{ss ss? so ss sI sI}", "type_name", tensor->type_name, "type",
                      tensor->is_supported ? dtype_name(tensor->type) : NULL, "shape", shape,
                      "file", tensor->file->path, "offset", (json_int_t)tensor->offset, "n_bytes",
                      (json_int_t)tensor->n_bytes));
    }
    return described;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        isotile_error err;
        struct checkpoint *checkpoint;
        json_t *result;
        if (checkpoint_open(argv[i], &checkpoint, &err) == ISOTILE_OK)
            result =
                json_pack("{so so}", "metadata", describe_metadata(checkpoint_gguf(checkpoint)),
                          "tensors", describe_tensors(checkpoint));
        else
            result = json_pack("{ss}", "error", err.message);
        json_dumpf(result, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(result);
        checkpoint_close(checkpoint);
    }
    return 0;
}
