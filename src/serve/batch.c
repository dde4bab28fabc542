#include "serve/batch.h"

#include "base/file.h"
#include "base/json_out.h"
#include "serve/embedding.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 8192 /* lines under way or waiting to be written behind a slow one */
};

struct entry {
    struct completion *completion; /* both are NULL once the record is complete */
    struct embedding *embedding;
    struct buf record, reply;
    bool has_failed;
};

struct batch {
    struct service *service;
    struct batch_output *output;
    struct batch_counts *counts;
    struct batch_line *lines;
    size_t lines_capacity, n_begun, n_running;
    struct doorbell doorbell;
    struct entry entries[WINDOW];
};

static isotile_status split_lines(struct batch *batch, const struct buf *input,
                                  isotile_error *err) {
    static const char blanks[] = " \t\r";
    const char *at = input->data, *end = at + input->size;
    size_t *n_lines = &batch->counts->n_lines;
    if (!ARRAY_RESERVE(batch->lines, batch->lines_capacity, 1))
        return error_no_memory(err);
    for (size_t number = 1; at < end; number++) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        line_end = line_end ? line_end : end;
        struct batch_line line = {at + strspn(at, blanks), 0, number};
        line.n_bytes = (size_t)(line_end - line.text);
        while (line.n_bytes > 0 && memchr(blanks, line.text[line.n_bytes - 1], sizeof blanks - 1))
            line.n_bytes--;
        if (!ARRAY_RESERVE(batch->lines, batch->lines_capacity, *n_lines + 1))
            return error_no_memory(err);
        if (line.n_bytes > 0)
            batch->lines[(*n_lines)++] = line;
        at = line_end + 1;
    }
    return ISOTILE_OK;
}

/* ---- One line ---- */

/* A failure that is not the line's own ends the run, so that the next one tries the line again. */
static isotile_status end_record(struct batch *batch, size_t index, struct fault *fault,
                                 isotile_error *err) {
    if (fault->status == HTTP_UNAVAILABLE)
        return error_set(err, ISOTILE_ERR_MEMORY, "%s", fault->err.message);
    struct entry *entry = &batch->entries[index % WINDOW];
    struct buf *out = &entry->record;
    entry->has_failed = fault->status != 0;
    if (entry->has_failed)
        error_prefix(&fault->err, "line %zu", batch->lines[index].number);
    json_out_begin(out, "response", '{');
    json_out_count(out, "status_code", entry->has_failed ? fault->status : HTTP_OK);
    buf_printf(out, ",\"request_id\":\"line-%zu\"", batch->lines[index].number);
    if (entry->has_failed) {
        json_out_begin(out, "body", '{');
        fault_write(out, fault);
        buf_puts(out, "}}");
        fault_write(out, fault);
    } else {
        json_out_raw(out, "body", entry->reply.data);
        buf_puts(out, "},\"error\":null");
    }
    buf_puts(out, "}\n");
    buf_free(&entry->reply);
    return ISOTILE_OK;
}

static const struct target {
    const char *url, *sign; /* the second is a member by which its requests are known */
    enum endpoint endpoint;
    const struct dialect *dialect;
} targets[] = {{"/v1/chat/completions", "messages", ENDPOINT_CHAT},
               {"/v1/completions", "prompt", ENDPOINT_TEXT},
               {"/v1/responses", "input", ENDPOINT_CHAT, &responses_dialect},
               {"/v1/embeddings", "input", ENDPOINT_EMBED}};

/* By the URL if there is one, and else by the request's members. */
static const struct target *find_target(const json_t *url, const json_t *request) {
    for (const struct target *target = targets; target < targets + COUNT_OF(targets); target++)
        if (url ? json_is_word(url, target->url) : json_member(request, target->sign) != NULL)
            return target;
    return url ? NULL : &targets[1];
}

/* A line of OpenAI's holds its request in `body`. */
static bool unwrap(const json_t *line, const struct target **target, json_t **request,
                   struct fault *fault) {
    const json_t *method = json_member(line, "method"), *url = json_member(line, "url");
    *request = json_member(line, "body");
    if (!*request && !url)
        return fault_invalid(fault, NULL, "a line needs `prompt`, `messages`, or `url` and `body`");
    if (!json_is_object(*request))
        return fault_invalid(fault, "body", "`body` must be a JSON object");
    if (method && !json_is_word(method, "POST"))
        return fault_invalid(fault, "method", "`method` must be \"POST\"");
    *target = find_target(url, *request);
    return *target || fault_invalid(fault, "url",
                                    "`url` must be \"/v1/chat/completions\", \"/v1/completions\", "
                                    "\"/v1/responses\" or \"/v1/embeddings\"");
}

/* A plain line is the request. It often is a row of a data set, and may have a `url` of its own. */
static bool find_request(json_t *line, const struct target **target, json_t **request,
                         struct fault *fault) {
    *request = line;
    *target = find_target(NULL, line);
    bool is_plain = json_member(line, "messages") || json_member(line, "prompt");
    if (!is_plain && !unwrap(line, target, request, fault))
        return false;
    json_object_del(line, "custom_id");
    json_object_del(line, "id");
    json_object_del(*request, "stream"); /* a record is the same either way */
    return true;
}

static void write_custom_id(const struct body *line, struct buf *record) {
    const char *key = json_member(line->json, "custom_id") ? "custom_id" : "id";
    const json_t *id = json_member(line->json, key);
    const char *digits = json_wide_digits(json_member(line->exact, key));
    if (digits && json_is_real(id)) {
        json_out_raw(record, "custom_id", digits);
        return;
    }
    if (json_is_string(id)) {
        json_out_text(record, "custom_id", json_string_value(id), json_string_length(id));
        return;
    }
    char *text = json_to_text(id, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
    json_out_raw(record, "custom_id", text ? text : "null");
    record->failed |= id && !text;
    free(text);
}

/* OpenAI's limit of 16 tokens would surprise the writer of a plain line. */
static bool lift_default_limit(const struct service *service, json_t *request,
                               struct fault *fault) {
    return json_member(request, "max_tokens") || service->options.defaults.max_tokens > 0 ||
           json_object_set_new(request, "max_tokens", json_integer(INT32_MAX)) == 0 ||
           fault_no_memory(fault);
}

static bool is_running(const struct entry *entry) {
    return entry->completion || entry->embedding;
}

static bool open_entry(struct batch *batch, const struct target *target, const struct body *request,
                       struct entry *entry, struct fault *fault) {
    struct buf ignored = {0};
    if (target->endpoint == ENDPOINT_EMBED)
        embedding_open(batch->service, request, batch->doorbell, &entry->embedding, &ignored,
                       fault);
    else
        completion_open(batch->service, target->endpoint, target->dialect, request, NULL,
                        batch->doorbell, &entry->completion, fault);
    const struct buf *unknown =
        entry->completion ? &completion_params(entry->completion)->unknown : &ignored;
    if (unknown->size > 0)
        json_out_text(&entry->record, "ignored_parameters", unknown->data, unknown->size);
    entry->record.failed |= unknown->failed;
    buf_free(&ignored);
    return is_running(entry);
}

static void close_entry(struct entry *entry) {
    completion_close(entry->completion);
    embedding_close(entry->embedding);
    entry->completion = NULL;
    entry->embedding = NULL;
}

static isotile_status begin_line(struct batch *batch, size_t index, isotile_error *err) {
    const struct batch_line *line = &batch->lines[index];
    struct entry *entry = &batch->entries[index % WINDOW];
    struct fault fault = {0};
    struct body whole;
    bool is_sound = body_parse(line->text, line->n_bytes, "the request", &whole, &fault);
    batch_output_stamp(batch->output, line, &entry->record);
    write_custom_id(&whole, &entry->record);
    struct body request = whole;
    const struct target *target;
    is_sound = is_sound && find_request(whole.json, &target, &request.json, &fault);
    if (request.json != whole.json)
        request.exact = json_member(whole.exact, "body");
    else if (is_sound)
        is_sound = lift_default_limit(batch->service, request.json, &fault);
    if (is_sound && open_entry(batch, target, &request, entry, &fault)) {
        batch->n_running++;
        doorbell_ring(batch->doorbell); /* it may be done already */
    }
    body_free(&whole);
    return is_running(entry) ? ISOTILE_OK : end_record(batch, index, &fault, err);
}

static isotile_status poll_line(struct batch *batch, size_t index, isotile_error *err) {
    struct entry *entry = &batch->entries[index % WINDOW];
    struct fault fault = {0};
    if (!is_running(entry))
        return ISOTILE_OK;
    enum completion_state state = entry->embedding
                                      ? embedding_poll(entry->embedding, &entry->reply, &fault)
                                      : completion_poll(entry->completion, &entry->reply, &fault);
    if (state == COMPLETION_BUSY)
        return ISOTILE_OK;
    if (entry->completion)
        batch->counts->n_generated += completion_usage(entry->completion).n_generated;
    close_entry(entry);
    batch->n_running--;
    return end_record(batch, index, &fault, err);
}

/* ---- The run ---- */

static isotile_status write_records(struct batch *batch, isotile_error *err) {
    struct batch_counts *counts = batch->counts;
    for (; counts->n_done < batch->n_begun; counts->n_done++) {
        struct entry *entry = &batch->entries[counts->n_done % WINDOW];
        if (is_running(entry))
            break;
        TRY(batch_output_write(batch->output, &entry->record, counts->n_done + 1 == counts->n_lines,
                               err));
        counts->n_failed += entry->has_failed;
        buf_free(&entry->record);
    }
    return ISOTILE_OK;
}

static isotile_status run(struct batch *batch, const struct buf *input,
                          const struct batch_options *options, isotile_error *err) {
    struct batch_counts *counts = batch->counts;
    struct batch_origin *origin = &batch->output->origin;
    snprintf(origin->version, sizeof origin->version, "%s", isotile_version());
    snprintf(origin->fingerprint, sizeof origin->fingerprint, "%s",
             service_edition(batch->service).fingerprint);
    hex_encode(options->settings.bytes, sizeof origin->settings / 2, origin->settings);
    TRY(split_lines(batch, input, err));
    TRY(batch_output_resume(batch->output, options->may_mix, batch->lines, counts->n_lines,
                            &counts->n_done, &counts->n_failed, err));
    counts->n_resumed = batch->n_begun = counts->n_done;

    /* More than can run, so that a free place is filled at once. */
    size_t most_running = 2 * batch->service->info.max_streams;
    while (counts->n_done < counts->n_lines) {
        options->progress(counts);
        size_t end = min_size(counts->n_lines, counts->n_done + WINDOW);
        while (batch->n_begun < end && batch->n_running < most_running)
            TRY(begin_line(batch, batch->n_begun++, err));
        if (batch->n_running > 0)
            doorbell_await(batch->doorbell);
        for (size_t index = counts->n_done; index < batch->n_begun; index++)
            TRY(poll_line(batch, index, err));
        TRY(write_records(batch, err));
    }
    return ISOTILE_OK;
}

isotile_status batch_run(struct service *service, const struct buf *input,
                         struct batch_output *output, const struct batch_options *options,
                         struct batch_counts *counts, isotile_error *err) {
    *counts = (struct batch_counts){0};
    struct batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return error_no_memory(err);
    batch->service = service;
    batch->output = output;
    batch->counts = counts;
    isotile_status status = !doorbell_open(&batch->doorbell)
                                ? file_error(err, "create", "a file descriptor", errno)
                                : run(batch, input, options, err);
    for (struct entry *entry = batch->entries; entry < batch->entries + WINDOW; entry++) {
        close_entry(entry);
        buf_free(&entry->record);
        buf_free(&entry->reply);
    }
    doorbell_close(batch->doorbell);
    free(batch->lines);
    free(batch);
    return status;
}
