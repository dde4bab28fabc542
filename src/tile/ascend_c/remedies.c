/* Other choices for the compiler, where its own gave a program that cannot be emitted. */
#include "tile/ascend_c/ascend_c.h"

#include <string.h>

static bool choose(const char **choice, const char *usual, const char *instead) {
    bool is_free = !*choice || strcmp(*choice, usual) == 0;
    *choice = is_free ? instead : *choice;
    return is_free;
}

static bool leave_out(const char *pass, isotile_kernel_options *options, struct buf *disabled) {
    if (options->disable && strstr(options->disable, pass))
        return false;
    if (!disabled->size && options->disable && *options->disable)
        buf_printf(disabled, "%s%s", options->disable,
                   str_ends_with(options->disable, ",") ? "" : ",");
    buf_printf(disabled, "%s,", pass);
    options->disable = disabled->data;
    return !disabled->failed;
}

bool ascend_c_choose_again(enum ascend_c_remedy remedy, isotile_kernel_options *options,
                           struct buf *disabled) {
    static const char *const passes[] = {
        [LEAVE_OUT_SPLIT] = "split", [LEAVE_OUT_FOLD] = "fold", [LEAVE_OUT_FUSE] = "fuse"};
    if (passes[remedy])
        return leave_out(passes[remedy], options, disabled);
    if (remedy == FIX_THE_SCHEDULE)
        return choose(&options->pipeline, "auto", "skew");
    if (remedy == LEAVE_ROOM_FOR_THREADS && choose(&options->vector_mode, "mixed", "simt"))
        return true;
    if (remedy == NO_REMEDY || options->n_slots)
        return false;
    options->n_slots = 1;
    return true;
}
