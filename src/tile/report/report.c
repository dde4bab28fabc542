#include "tile/report/report.h"

#include "base/c_locale.h"

#include <string.h>

static const struct format {
    const char *name;
    void (*write)(const struct report_summary *summary, struct buf *out);
    bool needs_timeline;
} formats[] = {
    {"text", report_text},
    {"json", report_json},
    {"trace", report_trace, true},
    {"html", report_html, true},
};

void report_place(struct buf *out, struct sim_place place) {
    if (place.file)
        buf_printf(out, "%s:%zu", place.file, place.line);
    else
        buf_printf(out, "line %zu", place.line ? place.line : place.text_line);
}

static isotile_status render(const isotile_simulation *simulation, const struct format *format,
                             char **text, isotile_error *err) {
    struct report_summary summary;
    struct buf out = {0};
    if (format->needs_timeline && !simulation->has_timeline)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the format \"%s\" needs a timeline; simulate with ISOTILE_KEEP_TIMELINE",
                         format->name);
    locale_t callers = c_locale_enter();
    report_summarise(simulation, &summary);
    format->write(&summary, &out);
    c_locale_leave(callers);
    *text = buf_take(&out);
    return *text ? ISOTILE_OK : error_no_memory(err);
}

isotile_status report_render(const isotile_simulation *simulation, const char *format, char **text,
                             isotile_error *err) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(format, formats[i].name) == 0)
            return render(simulation, &formats[i], text, err);
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "there is no format \"%s\"; choose from: text, json, trace, html", format);
}
