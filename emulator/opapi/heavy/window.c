#include "opapi/heavy/window.h"

struct window window_over(struct plan *plan, const char *name, const struct view *image,
                          int n_axes) {
    const struct window_axis single = {
        .n_in = 1, .n_out = 1, .size = 1, .stride = 1, .dilation = 1};
    struct window window = {n_axes, {single, single}};
    if (image->format == ACL_FORMAT_NHWC)
        plan_fail(plan, "parameter",
                  "%s is labelled NHWC, which is not emulated; pass an NCHW view", name);
    for (int i = 0; i < n_axes && plan_ok(plan); i++) {
        int64_t length = image->shape[image->rank - n_axes + i];
        if (PLAN_CHECK(plan, length > 0 && length <= WINDOW_LIMIT, "shape",
                       "%s has shape %s, but its images must be from 1 to 2^30 long on each side",
                       name, VIEW_TEXT(image)))
            window.axes[2 - n_axes + i].n_in = length;
    }
    return window;
}

void window_set(struct plan *plan, struct window *window, enum window_setting setting,
                const char *name, struct int_array values) {
    size_t n = values.n, n_axes = (size_t)window->n_axes;
    bool has_pairs = setting == WINDOW_PADDING && n == 2 * n_axes;
    if (!PLAN_CHECK(plan, n == 1 || n == n_axes || has_pairs || (n == 0 && setting != WINDOW_SIZE),
                    "shape", "%s has %zu values, but the image has %zu axes", name, n, n_axes))
        return;
    int lowest = setting != WINDOW_PADDING;
    for (size_t i = 0; i < n; i++)
        if (!PLAN_CHECK(plan, values.values[i] >= lowest && values.values[i] <= WINDOW_LIMIT,
                        "parameter", "%s is %s, but its values must be from %d to 2^30", name,
                        SHAPE_TEXT((int)n, values.values), lowest))
            return;

    for (size_t i = 0; i < n_axes; i++) {
        struct window_axis *axis = &window->axes[2 - n_axes + i];
        size_t at = has_pairs ? 2 * i : n > 1 ? i : 0;
        switch (setting) {
        case WINDOW_SIZE:
            axis->size = values.values[at];
            break;
        case WINDOW_STRIDE:
            axis->stride = n ? values.values[at] : axis->size;
            break;
        case WINDOW_DILATION:
            axis->dilation = n ? values.values[at] : 1;
            break;
        case WINDOW_PADDING:
            axis->pad_before = n ? values.values[at] : 0;
            axis->pad_after = n ? values.values[at + has_pairs] : 0;
            break;
        }
    }
}

bool window_count(struct plan *plan, struct window *window, bool rounds_up) {
    for (size_t i = 0; i < 2; i++) {
        struct window_axis *axis = &window->axes[i];
        int64_t reach = (axis->size - 1) * axis->dilation + 1;
        int64_t padded = axis->pad_before + axis->n_in + axis->pad_after;
        int64_t room = padded - reach + (rounds_up ? axis->stride - 1 : 0);
        if (!PLAN_CHECK(plan, room >= 0, "shape",
                        "the window reaches over %" PRId64
                        " elements, but the padded image has %" PRId64,
                        reach, padded))
            break;
        axis->n_out = room / axis->stride + 1;
        if (rounds_up && window_source(axis, axis->n_out - 1, 0) >= axis->n_in)
            axis->n_out--;
        if (axis->n_out > WINDOW_LIMIT)
            plan_fail(plan, "shape",
                      "the window has %" PRId64 " places on an axis, which is more than 2^30",
                      axis->n_out);
    }
    return plan_ok(plan);
}
