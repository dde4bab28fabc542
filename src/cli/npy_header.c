#include "cli/npy_header.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    LENGTH_AT = MAGIC_BYTES + 2, /* after the version */
    ALIGNMENT = 128
};

bool npy_header_count_bytes(const struct npy_header *header, size_t *n_bytes) {
    *n_bytes = strtoull(header->type + 2, NULL, 10);
    for (size_t i = 0; i < header->rank; i++)
        if (!checked_mul(*n_bytes, header->shape[i], n_bytes))
            return false;
    return true;
}

void npy_header_write(const struct npy_header *header, struct buf *out) {
    struct buf fields = {0};
    buf_printf(&fields, "{'descr': '%s', 'fortran_order': False, 'shape': (", header->type);
    for (size_t i = 0; i < header->rank; i++)
        buf_printf(&fields, "%s%zu", i ? ", " : "", header->shape[i]);
    buf_puts(&fields, header->rank == 1 ? ",)}" : ")}");
    size_t n_before = LENGTH_AT + 2;
    size_t length = round_up(n_before + fields.size + 1, ALIGNMENT) - n_before;
    buf_puts(out, MAGIC);
    buf_append(out, (uint8_t[]){1, 0, (uint8_t)length, (uint8_t)(length >> 8)}, 4);
    buf_printf(out, "%-*s\n", (int)length - 1, fields.failed ? "" : fields.data);
    out->failed |= fields.failed;
    buf_free(&fields);
}

/* Where a field's value begins, or an empty text. */
static const char *find_field(const char *fields, const char *name) {
    const char *at = strstr(fields, name);
    return at ? at + strlen(name) + strspn(at + strlen(name), "'\": ") : "";
}

static bool read_shape(const char *at, struct npy_header *header) {
    if (*at++ != '(')
        return false;
    for (char *end; isdigit((uint8_t) * (at += strspn(at, ", L"))); at = end) {
        if (header->rank == NPY_MOST_RANK)
            return false;
        header->shape[header->rank++] = strtoull(at, &end, 10);
    }
    return *at == ')';
}

static isotile_status read_fields(const char *fields, const char *name, struct npy_header *header,
                                  isotile_error *err) {
    const char *type = find_field(fields, "descr"), *order = find_field(fields, "fortran_order");
    size_t length = strcspn(type, "'\"");
    if (!*type || !*order || !read_shape(find_field(fields, "shape"), header))
        return error_set(err, ISOTILE_ERR_FORMAT, "%s has a damaged header", name);
    if (length < 3 || length >= sizeof header->type || !strchr("biufcV", type[1]) ||
        strspn(type + 2, "0123456789") != length - 2)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "%s is no array of plain numbers", name);
    if (type[0] != '<' && type[0] != '|')
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s is big-endian; save it as x.astype(x.dtype.newbyteorder(\"<\"))",
                         name);
    if (!str_starts_with(order, "False"))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s is in column-major order; save it as numpy.ascontiguousarray(x)",
                         name);
    memcpy(header->type, type, length);
    return ISOTILE_OK;
}

isotile_status npy_header_read(const struct buf *file, const char *name, struct npy_header *header,
                               size_t *n_bytes, isotile_error *err) {
    *header = (struct npy_header){0};
    if (file->size < LENGTH_AT + sizeof(uint32_t) || memcmp(file->data, MAGIC, MAGIC_BYTES) != 0)
        return error_set(err, ISOTILE_ERR_FORMAT, "%s is no .npy file; write one with numpy.save",
                         name);
    uint32_t length = 0;
    size_t width = file->data[MAGIC_BYTES] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, file->data + LENGTH_AT, width);
    if (length > file->size - LENGTH_AT - width)
        return error_set(err, ISOTILE_ERR_FORMAT, "%s ends within its header", name);
    char *fields = strndup(file->data + LENGTH_AT + width, length);
    isotile_status status = fields ? read_fields(fields, name, header, err) : error_no_memory(err);
    free(fields);
    TRY(status);
    size_t n_left = file->size - LENGTH_AT - width - length;
    if (!npy_header_count_bytes(header, n_bytes) || *n_bytes != n_left)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is damaged: its %zu bytes of elements do not match its shape", name,
                         n_left);
    return ISOTILE_OK;
}
