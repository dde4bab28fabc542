#include "model/product.h"

#include "ops/convert.h"

#include <stdlib.h>
#include <string.h>

enum {
    LANES = 16 /* a fixed count, which the compiler makes vectors of */
};

struct product {
    struct file file;
    size_t n_rows, n_columns, rank;
    float scale;
    float *left, *right; /* [members][rank][lines], and then some zeros */
    struct digest digest;
};

static void multiply(const struct product *p, size_t row, size_t column, float sums[LANES]) {
    size_t first = row / p->n_rows * p->rank;
    float own[LANES] = {0};
    for (size_t k = first; k < first + p->rank; k++) {
        float left = p->left[k * p->n_rows + row % p->n_rows];
        const float *right = p->right + k * p->n_columns + column;
        for (size_t i = 0; i < LANES; i++)
            own[i] += left * right[i];
    }
    for (size_t i = 0; i < LANES; i++)
        sums[i] = own[i] * p->scale;
}

static void read_product(const void *source, uint64_t offset, void *out, size_t n_bytes) {
    const struct product *p = source;
    size_t row = offset / sizeof(float) / p->n_columns;
    size_t column = offset / sizeof(float) % p->n_columns;
    for (size_t done = 0; done < n_bytes;) {
        float sums[LANES];
        size_t n = min_size(LANES, p->n_columns - column);
        multiply(p, row, column, sums);
        memcpy((char *)out + done, sums, min_size(n * sizeof *sums, n_bytes - done));
        done += n * sizeof *sums;
        column = column + n < p->n_columns ? column + n : 0;
        row += column == 0;
    }
}

static size_t stored_line(struct line_order order, size_t line) {
    size_t at = line - order.first;
    if (order.n_groups == 0 || line < order.first)
        return line;
    size_t head = at / order.head_size, group_size = order.n_heads / order.n_groups;
    head = head % order.n_groups * group_size + head / order.n_groups;
    return order.first + head * order.head_size + at % order.head_size;
}

static isotile_status read_factor(const struct product_plan *plan, struct factor factor,
                                  size_t n_lines, float *values, isotile_error *err) {
    const struct stored_tensor *stored = factor.stored;
    size_t n = plan->n_members * plan->rank * n_lines;
    if (!stored) {
        for (size_t i = 0; i < n; i++)
            values[i] = 1;
        return ISOTILE_OK;
    }
    char *raw = malloc(stored->n_bytes);
    isotile_status status =
        raw ? file_read_at(stored->file, stored->offset, raw, stored->n_bytes, err)
            : error_no_memory(err);
    size_t value_bytes = dtype_row_bytes(stored->type, 1);
    for (size_t i = 0; status == ISOTILE_OK && i < n; i++) {
        size_t k = i / n_lines;
        size_t at = k / plan->rank * factor.member_stride + k % plan->rank * factor.rank_stride +
                    stored_line(factor.order, i % n_lines) * factor.line_stride;
        convert_to_f32(stored->type, raw + at * value_bytes, 1, &values[i]);
    }
    free(raw);
    return status;
}

isotile_status product_create(const struct product_plan *plan, struct arena *arena,
                              struct stored_tensor *tensor, isotile_error *err) {
    const size_t sizes[] = {plan->n_members, plan->n_rows, plan->n_columns, plan->rank};
    size_t n_left = plan->n_members * plan->rank * plan->n_rows;
    size_t n_right = plan->n_members * plan->rank * plan->n_columns;
    struct product *p = arena_alloc(arena, sizeof *p);
    float *values = arena_array(arena, n_left + n_right + LANES, sizeof *values);
    if (!p || !values)
        return error_no_memory(err);
    TRY(read_factor(plan, plan->left, plan->n_rows, values, err));
    TRY(read_factor(plan, plan->right, plan->n_columns, values + n_left, err));

    struct hasher hasher;
    hasher_init(&hasher);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        hasher_add_u64(&hasher, sizes[i]);
    hasher_add(&hasher, &plan->scale, sizeof plan->scale);
    hasher_add(&hasher, values, (n_left + n_right) * sizeof *values);
    const struct stored_tensor *any = plan->left.stored ? plan->left.stored : plan->right.stored;
    uint64_t n_bytes = plan->n_members * plan->n_rows * plan->n_columns * sizeof(float);
    *p = (struct product){{any->file->path, -1, n_bytes, .read = read_product, .source = p},
                          plan->n_rows,
                          plan->n_columns,
                          plan->rank,
                          plan->scale,
                          values,
                          values + n_left,
                          hasher_finish(&hasher)};
    *tensor = (struct stored_tensor){
        plan->name, "F32", true, DTYPE_F32, plan->n_dims, .file = &p->file, .n_bytes = n_bytes};
    memcpy(tensor->shape, sizes + 3 - plan->n_dims, plan->n_dims * sizeof *sizes);
    return ISOTILE_OK;
}

struct digest product_digest(const struct stored_tensor *tensor) {
    return ((const struct product *)tensor->file->source)->digest;
}
