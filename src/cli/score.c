/* isotile score: the perplexity of a text. */
#include "base/file.h"
#include "base/json_out.h"
#include "cli/cli_model.h"
#include "cli/npy.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <math.h>

struct job {
    const struct options *options;
    struct buf text;
    struct npy logits;
    struct cli_model model;
    struct prompt whole;

    size_t window_start, n_window; /* in whole.tokens */
    size_t n_scored, n_predicted;
    double logprob_sum;
    isotile_status status; /* of the callback */
    isotile_error error;
};

static bool take_position(void *user, size_t index, const float *logits, float logprob) {
    struct job *job = user;
    if (index + 1 < job->n_window) {
        job->logprob_sum += logprob;
        job->n_predicted++;
    }
    if (job->window_start + index < job->n_scored) /* a repeated BOS is no token of the text */
        return true;
    job->n_scored++;
    job->status = npy_add_row(&job->logits, logits, job->model.info.n_vocab, &job->error);
    if (job->status == ISOTILE_OK)
        progress_show_count("scored", job->n_scored, job->whole.n_tokens, "tokens");
    return job->status == ISOTILE_OK;
}

/* The tokenizer adds BOS if it begins the empty text with the token that begins ours. */
static isotile_status adds_bos(const struct job *job, bool *has_bos, isotile_error *err) {
    struct prompt empty = {0};
    TRY(isotile_tokenize(job->model.tokenizer, "", 0, ISOTILE_ADD_SPECIAL, &empty.tokens,
                         &empty.n_tokens, err));
    *has_bos = empty.n_tokens && empty.tokens[0] == job->whole.tokens[0];
    prompt_free(&empty);
    return ISOTILE_OK;
}

static isotile_status score_windows(struct job *job, isotile_error *err) {
    int32_t *tokens = job->whole.tokens;
    size_t n_tokens = job->whole.n_tokens, context = job->model.info.context;
    if (context < 2)
        return error_set(err, ISOTILE_ERR_INVALID, "scoring needs a --context of at least 2");
    bool has_bos;
    TRY(adds_bos(job, &has_bos, err));
    if (n_tokens > context)
        print_note("The text has %zu tokens but the context holds %zu, so it is scored in %zu "
                   "windows, each without the ones before.",
                   n_tokens, context, div_up(n_tokens - has_bos, context - has_bos));
    while (job->n_scored < n_tokens) {
        job->window_start = job->n_scored;
        if (has_bos && job->n_scored) /* BOS takes the place of a token that is done with */
            tokens[--job->window_start] = tokens[0];
        job->n_window = min_size(context, n_tokens - job->window_start);
        isotile_status status = isotile_score(job->model.engine, tokens + job->window_start,
                                              job->n_window, take_position, job, err);
        if (job->status != ISOTILE_OK)
            return error_set(err, job->status, "%s", job->error.message);
        TRY(status);
    }
    return ISOTILE_OK;
}

static isotile_status print_result(const struct job *job, isotile_error *err) {
    double perplexity = exp(-job->logprob_sum / (double)job->n_predicted);
    struct buf out = {0};
    if (!job->options->json) {
        buf_printf(&out, "perplexity %.4f over %zu tokens\n", perplexity, job->whole.n_tokens);
        return print_buf(&out, err);
    }
    buf_putc(&out, '{');
    json_out_count(&out, "tokens", job->whole.n_tokens);
    json_out_real(&out, "perplexity", perplexity);
    return print_object(&out, err);
}

static isotile_status do_job(struct job *job, isotile_error *err) {
    const struct options *options = job->options;
    const char *path = input_path(options->operand);
    TRY((options->verbatim ? file_read_all : file_read_text)(path, &job->text, err));
    TRY(npy_create(options->logits_path, &job->logits, err));
    TRY(cli_model_open(options, &job->model, err));
    TRY(isotile_tokenize(job->model.tokenizer, job->text.data, job->text.size, ISOTILE_ADD_SPECIAL,
                         &job->whole.tokens, &job->whole.n_tokens, err));
    if (job->whole.n_tokens < 2)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s has fewer than two tokens, so there is nothing to predict; give a "
                         "longer text",
                         path ? path : "standard input");
    TRY(score_windows(job, err));
    TRY(npy_finish(&job->logits, err));
    return print_result(job, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct job job = {.options = options};
    isotile_status status = do_job(&job, err);
    prompt_free(&job.whole);
    cli_model_close(&job.model);
    npy_close(&job.logits);
    buf_free(&job.text);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    if (path_is_same_file(options->operand, options->logits_path))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--logits would overwrite the text; choose another file");
    return ISOTILE_OK;
}

const struct command score_command = {
    .name = "score",
    .operands = "MODEL FILE",
    .summary = "measure the perplexity of a text",
    .details = "Prints the perplexity of the UTF-8 text in FILE (- for standard input). A text\n"
               "longer than the context is scored in consecutive windows.\n",
    .examples = "  isotile score openai-community/gpt2 chapter.txt\n"
                "  isotile score openai-community/gpt2 note.txt --weights f32 --logits rows.npy\n",
    .groups = FLAGS_LOGITS | FLAGS_JSON | FLAGS_HELP | FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
};
