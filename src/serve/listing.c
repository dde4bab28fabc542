#include "serve/listing.h"

#include "base/json_out.h"
#include "serve/prometheus.h"

void listing_write_model(struct shelf *shelf, size_t model, struct buf *out) {
    struct model_report report;
    struct hold hold;
    bool is_loaded = shelf_look(shelf, model, &hold);
    shelf_report(shelf, model, &report);
    json_out_begin(out, NULL, '{');
    json_out_string(out, "id", shelf_options(shelf)->names[model]);
    json_out_string(out, "object", "model");
    json_out_integer(out, "created", shelf_birth(shelf)->created);
    json_out_string(out, "owned_by", "isotile");
    json_out_string(out, "status", report.state);
    if (report.failure.status)
        json_out_string(out, "failure", report.failure.message);
    if (is_loaded)
        service_write_facts(hold.service, out);
    buf_putc(out, '}');
    shelf_release(shelf, &hold);
}

static void write_metrics(struct shelf *shelf, size_t model, struct buf *out) {
    const struct shelf_options *options = shelf_options(shelf);
    struct model_report report;
    struct prometheus page;
    struct hold hold = {0};
    prometheus_begin(&page, model < options->n_models ? options->names[model] : "", out);
    shelf_report(shelf, model, &report);
    if (!out->failed && model < options->n_models) {
        if (shelf_look(shelf, model, &hold))
            metrics_write(&hold.service->metrics, hold.service->engine, &page);
        prometheus_single(&page, "isotile_", "model_loaded", "Whether the model is in memory.",
                          hold.service != NULL);
        prometheus_single(&page, "isotile_", "model_loads_total", "Times that it was loaded.",
                          (double)report.n_loads);
        prometheus_single(&page, "isotile_", "model_load_failures_total",
                          "Times that it could not be.", (double)report.n_failures);
        prometheus_single(&page, "isotile_", "model_requests_waiting",
                          "Requests that wait for it to be loaded.", (double)report.n_waiting);
        shelf_release(shelf, &hold);
    }
    if (!out->failed)
        prometheus_replies(&page, report.n_replies);
    prometheus_end(&page);
}

void listing_write_metrics(struct shelf *shelf, struct buf *out) {
    struct buf pages = {0};
    for (size_t model = 0; model <= shelf_options(shelf)->n_models; model++)
        write_metrics(shelf, model, &pages);
    prometheus_merge(&pages, out);
    buf_free(&pages);
}
