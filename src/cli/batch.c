/* isotile batch: answers a file of requests. */
#include "serve/batch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_out.h"
#include "cli/cli_service.h"
#include "cli/draft_figures.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>

struct job {
    struct buf input;
    struct batch_output output;
    struct cli_service service;
};

static void show_progress(const struct batch_counts *counts) {
    progress_show_count("batch", counts->n_done, counts->n_lines, "requests");
}

/* Files keep this hash, so a later setting may join it only where it is not at its default. */
static struct digest hash_settings(const struct options *options,
                                   const isotile_sampling *defaults) {
    const uint64_t counts[] = {defaults->max_tokens, defaults->has_seed, defaults->seed,
                               defaults->ignore_eos, (uint64_t)defaults->top_k};
    const float reals[] = {defaults->temperature,
                           defaults->top_p,
                           defaults->min_p,
                           defaults->repetition_penalty,
                           defaults->presence_penalty,
                           defaults->frequency_penalty};
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, counts, sizeof counts);
    hasher_add(&hasher, reals, sizeof reals);
    const char *date = options->date ? options->date : getenv("ISOTILE_DATE");
    hasher_add_field(&hasher, date, date ? strlen(date) : 0);
    for (size_t i = 0; i < defaults->n_stop; i++)
        hasher_add_field(&hasher, defaults->stop[i], strlen(defaults->stop[i]));
    return hasher_finish(&hasher);
}

static isotile_status print_counts(const struct options *options, const struct batch_counts *counts,
                                   struct draft_figures drafts, double seconds,
                                   isotile_error *err) {
    progress_clear();
    print_note(
        "[%zu requests, %zu of them done before, %zu failed; %zu tokens generated, %.1f/s%s]",
        counts->n_lines, counts->n_resumed, counts->n_failed, counts->n_generated,
        (double)counts->n_generated / seconds, draft_figures_summary(&drafts, "; ").text);
    if (!options->json)
        return ISOTILE_OK;
    struct buf out = {0};
    buf_putc(&out, '{');
    json_out_count(&out, "requests", counts->n_lines);
    json_out_count(&out, "resumed", counts->n_resumed);
    json_out_count(&out, "failed", counts->n_failed);
    json_out_count(&out, "generated_tokens", counts->n_generated);
    draft_figures_write_json(&drafts, &out);
    return print_object(&out, err);
}

/* JSON that was saved whole or indented would otherwise give an error for each of its lines. */
static isotile_status check_layout(const struct buf *input, const char *name, isotile_error *err) {
    const char *text = input->data + strspn(input->data, " \t\n");
    json_t *whole = NULL;
    bool is_array =
        text[0] == '[' && json_parse(input->data, input->size, name, &whole, NULL) == ISOTILE_OK;
    json_decref(whole);
    if (is_array || str_starts_with(text, "{\n ") || str_starts_with(text, "{\n\t"))
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is %s, and not JSON Lines; put each request on a line of its own, as "
                         "`jq -c '%s'` does",
                         name, is_array ? "a JSON array" : "indented JSON", is_array ? ".[]" : ".");
    return ISOTILE_OK;
}

static isotile_status do_job(const struct options *options, struct job *job, isotile_error *err) {
    const char *path = input_path(options->input_path);
    TRY(file_read_lines(path, &job->input, err));
    TRY(check_layout(&job->input, path ? path : "standard input", err));
    TRY(batch_output_open(input_path(options->output_path), &job->output, err));
    TRY(cli_service_open(options, &job->service, err));
    struct service *service = &job->service.service;
    struct batch_options settings = {hash_settings(options, &service->options.defaults),
                                     options->resume_anyway, show_progress};
    struct batch_counts counts;
    double start = clock_seconds();
    TRY(batch_run(service, &job->input, &job->output, &settings, &counts, err));
    TRY(print_counts(options, &counts, draft_figures_of_engine(&job->service.model, NULL),
                     clock_seconds() - start, err));
    if (counts.n_lines > 0 && counts.n_failed == counts.n_lines)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "every line failed, and the records in %s say why; the input needs one "
                         "JSON object on each line",
                         job->output.name);
    return ISOTILE_OK;
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct job job = {0};
    isotile_status status = do_job(options, &job, err);
    cli_service_close(&job.service);
    batch_output_close(&job.output);
    buf_free(&job.input);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    if (!options->input_path || !options->output_path)
        return error_set(err, ISOTILE_ERR_INVALID, "batch needs -i IN.jsonl and -o OUT.jsonl");
    if (path_is_same_file(options->input_path, options->output_path))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the output is the input; choose another file for it");
    if (options->json && !input_path(options->output_path))
        return error_set(err, ISOTILE_ERR_INVALID, "--json does not go with -o -");
    return ISOTILE_OK;
}

const struct command batch_command = {
    .name = "batch",
    .operands = "MODEL",
    .summary = "answer a file of requests",
    .details =
        "Answers each line of the input: one of an OpenAI Batch file, or a plain\n"
        "{\"prompt\": ...} or {\"messages\": ...}. The records are in input order. Run again,\n"
        "it resumes. The sampling flags set the defaults of the lines.\n",
    .examples = "  isotile batch " EXAMPLE_MODEL " -i in.jsonl -o out.jsonl\n"
                "  isotile batch ./model.gguf -i in.jsonl -o out.jsonl --seed 1 -n 200\n",
    .groups = FLAGS_BATCH | FLAGS_SERVICE | FLAGS_TEMPLATE | FLAGS_JSON | FLAGS_HELP |
              FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
};
