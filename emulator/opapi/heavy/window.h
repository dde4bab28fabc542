/* window: the geometry of a window that slides over the last one or two axes of an image.
 * Lengths and settings are at most 2^30, so no arithmetic on a checked window overflows. */
#pragma once

#include "opapi/heavy/compute.h"

enum {
    WINDOW_LIMIT = 1 << 30
};

struct window_axis {
    int64_t n_in, n_out, size, stride, dilation, pad_before, pad_after;
};

/* An image of one axis has only the second, and the first has length 1. */
struct window {
    int n_axes;
    struct window_axis axes[2];
};

enum window_setting {
    WINDOW_SIZE,
    WINDOW_STRIDE,   /* no values stand for the size */
    WINDOW_DILATION, /* no values stand for 1 */
    WINDOW_PADDING   /* none for 0; two for an axis are before and after */
};

/* Starts from a window of one element. The image's rank has been checked, or the plan
 * has failed. */
struct window window_over(struct plan *plan, const char *name, const struct view *image,
                          int n_axes);

/* Takes one value for all axes, or one for each. */
void window_set(struct plan *plan, struct window *window, enum window_setting setting,
                const char *name, struct int_array values);

/* Sets n_out. With `rounds_up`, the last window may hang over the padding's end.
 * Returns plan_ok. */
bool window_count(struct plan *plan, struct window *window, bool rounds_up);

/* Where element `tap` of the window at `place` lies in the image. It may be outside. */
static inline int64_t window_source(const struct window_axis *axis, int64_t place, int64_t tap) {
    return place * axis->stride + tap * axis->dilation - axis->pad_before;
}

static inline bool window_is_inside(const struct window_axis *axis, int64_t source) {
    return source >= 0 && source < axis->n_in;
}
