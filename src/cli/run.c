/* isotile run: answers one prompt. */
#include "base/file.h"
#include "base/json_out.h"
#include "cli/answer.h"
#include "cli/cli_form.h"
#include "cli/print.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct job {
    const struct options *options;
    struct buf text;
    struct npy logits;
    struct cli_model model;
    struct cli_form form;
    json_t *messages;
    struct prompt prompt;
    struct answer answer;
};

static bool has_prompt_argument(const struct options *options) {
    return options->operand && input_path(options->operand);
}

/* Editors and `echo` end a text with a line break, which its writer does not mean as a token. */
static void drop_final_blank_lines(struct buf *text) {
    for (size_t at = text->size;
         at > 0 && text->data[at - 1] && strchr(" \t\n", text->data[at - 1]); at--)
        if (text->data[at - 1] == '\n')
            buf_truncate(text, at - 1);
}

static isotile_status read_text(struct job *job, isotile_error *err) {
    if (has_prompt_argument(job->options)) {
        buf_puts(&job->text, job->options->operand);
        return job->text.failed ? error_no_memory(err) : ISOTILE_OK;
    }
    if (isatty(STDIN_FILENO))
        print_note("Type the prompt, and end it with Ctrl-D.");
    TRY((job->options->verbatim ? file_read_all : file_read_text)(NULL, &job->text, err));
    if (!job->options->verbatim)
        drop_final_blank_lines(&job->text);
    if (job->text.size == 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "there is no prompt; give one after the model or on standard input");
    return ISOTILE_OK;
}

static bool is_chat(const struct job *job) {
    return !job->options->raw && cli_model_has_template(&job->model);
}

static isotile_status make_prompt(struct job *job, isotile_error *err) {
    const struct options *options = job->options;
    if (is_chat(job)) {
        TRY(messages_create(options, &job->messages, err));
        TRY(messages_add(job->messages, "user", job->text.data, job->text.size, err));
        return cli_model_render_messages(&job->model, job->messages, &job->prompt, err);
    }
    if (options->system)
        return error_set(err, ISOTILE_ERR_TEMPLATE,
                         "%s has no chat template, which --system needs; put that text into the "
                         "prompt, or give --template",
                         options->model);
    return isotile_tokenize(job->model.tokenizer, job->text.data, job->text.size,
                            ISOTILE_ADD_SPECIAL | ISOTILE_PARSE_SPECIAL, &job->prompt.tokens,
                            &job->prompt.n_tokens, err);
}

static isotile_status print_json(const struct job *job, isotile_error *err) {
    const struct answer *answer = &job->answer;
    const char *fingerprint;
    TRY(isotile_engine_fingerprint(job->model.engine, &fingerprint, err));
    struct buf out = {0};
    buf_putc(&out, '{');
    json_out_text(&out, "text", answer->text.data, answer->text.size);
    json_out_tokens(&out, "token_ids", answer->tokens, answer->n_tokens);
    json_out_begin(&out, "logprobs", '[');
    for (size_t i = 0; i < answer->n_tokens; i++)
        json_out_real(&out, NULL, answer->logprobs[i]);
    buf_putc(&out, ']');
    json_out_string(&out, "finish_reason",
                    answer->finish == ISOTILE_FINISH_STOP ? "stop" : "length");
    json_out_count(&out, "seed", answer->seed);
    json_out_string(&out, "fingerprint", fingerprint);
    json_out_count(&out, "prompt_tokens", answer->n_prompt);
    json_out_count(&out, "cached_tokens", answer->n_cached);
    json_out_real(&out, "prefill_tokens_per_second", answer_prefill_speed(answer));
    json_out_real(&out, "decode_tokens_per_second", answer_decode_speed(answer));
    draft_figures_write_json(&answer->drafts, &out);
    return print_object(&out, err);
}

static isotile_status do_job(struct job *job, isotile_error *err) {
    TRY(read_text(job, err));
    TRY(npy_create(job->options->logits_path, &job->logits, err));
    TRY(cli_form_open(job->options, &job->form, err));
    TRY(cli_model_open(job->options, &job->model, err));
    TRY(make_prompt(job, err));
    TRY(cli_form_compile(&job->form, &job->model, is_chat(job), err));
    TRY(answer_generate(job->options, &job->model, &job->prompt, job->form.grammar, &job->logits,
                        &job->answer, err));
    TRY(npy_finish(&job->logits, err));
    if (job->options->json)
        TRY(print_json(job, err));
    if (job->answer.fills_context)
        print_note("The reply was cut off: the context of %" PRIu64 " tokens is full.",
                   job->model.info.context);
    else if (job->form.grammar && job->answer.finish == ISOTILE_FINISH_LENGTH)
        print_note("The reply was cut off by --max-tokens, so its form may be incomplete.");
    answer_print_statistics(&job->answer);
    return ISOTILE_OK;
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct job job = {.options = options};
    isotile_status status = do_job(&job, err);
    answer_free(&job.answer);
    prompt_free(&job.prompt);
    json_decref(job.messages);
    cli_form_close(&job.form);
    cli_model_close(&job.model);
    npy_close(&job.logits);
    buf_free(&job.text);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    TRY(cli_form_check(options, err));
    const char *paths[] = {cli_form_path(options), options->template_path};
    size_t n_readers = !has_prompt_argument(options);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        n_readers += paths[i] && !input_path(paths[i]);
        if (path_is_same_file(paths[i], options->logits_path))
            return error_set(err, ISOTILE_ERR_INVALID, "--logits would overwrite %s", paths[i]);
    }
    if (n_readers > 1)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "standard input can be read only once; give the prompt as an argument, "
                         "and - for at most one FILE");
    return ISOTILE_OK;
}

const struct command run_command = {
    .name = "run",
    .operands = "MODEL [PROMPT]",
    .summary = "answer one prompt",
    .details = "Answers PROMPT, or else standard input. A model that has a chat template gets it\n"
               "as a user's message; any other continues it.\n",
    .examples = "  isotile run " EXAMPLE_MODEL " \"Why is the sky blue?\"\n"
                "  isotile run openai-community/gpt2 \"The harbour was\" -n 40 --seed 7\n"
                "  git diff | isotile run ./model.gguf --system \"Write a commit message.\"\n"
                "  isotile run ./model.gguf \"Describe Lisbon as JSON.\" --json-schema city.json\n"
                "  isotile run ./model.gguf \"Is 91 prime?\" --choice yes --choice no\n"
                "  isotile run ./model.gguf --draft ngram < code-and-what-to-change.txt\n",
    .groups = FLAGS_RUN | FLAGS_SYSTEM | FLAGS_TEMPLATE | FLAGS_LOGITS | FLAGS_JSON | FLAGS_HELP |
              FLAGS_FORM | FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
};
