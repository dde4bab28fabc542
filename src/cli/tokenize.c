/* isotile tokenize: the token ids of a text or a chat request. */
#include "base/file.h"
#include "base/json_out.h"
#include "cli/cli_model.h"
#include "cli/print.h"

#include <unistd.h>

static isotile_status read_input(const struct options *options, struct buf *input,
                                 isotile_error *err) {
    if (options->messages_path)
        return file_read_text(input_path(options->messages_path), input, err);
    if (options->operand) {
        buf_puts(input, options->operand);
        return input->failed ? error_no_memory(err) : ISOTILE_OK;
    }
    if (isatty(STDIN_FILENO))
        print_note("Type the text, and end it with Ctrl-D.");
    return file_read_all(NULL, input, err);
}

static isotile_status print_prompt(const struct options *options, const struct prompt *prompt,
                                   isotile_error *err) {
    if (options->show_text && !options->json)
        return print_untrusted(prompt->text, prompt->n_bytes, err);
    struct buf out = {0};
    if (!options->json) {
        json_out_tokens(&out, NULL, prompt->tokens, prompt->n_tokens);
        buf_putc(&out, '\n');
        return print_buf(&out, err);
    }
    buf_putc(&out, '{');
    json_out_count(&out, "tokens", prompt->n_tokens);
    json_out_tokens(&out, "token_ids", prompt->tokens, prompt->n_tokens);
    if (options->messages_path)
        json_out_text(&out, "text", prompt->text, prompt->n_bytes);
    return print_object(&out, err);
}

static isotile_status make_prompt(const struct options *options, struct buf *input,
                                  struct cli_model *model, struct prompt *prompt,
                                  isotile_error *err) {
    TRY(read_input(options, input, err));
    TRY(cli_model_open_tokenizer(options, model, err));
    if (options->messages_path) {
        isotile_status status =
            cli_model_render_request(model, input->data, input->size, prompt, err);
        if (status != ISOTILE_OK && status != ISOTILE_ERR_TEMPLATE &&
            input_path(options->messages_path))
            error_prefix(err, "%s", options->messages_path);
        return status;
    }
    return isotile_tokenize(model->tokenizer, input->data, input->size,
                            options->no_special ? 0 : ISOTILE_PARSE_SPECIAL, &prompt->tokens,
                            &prompt->n_tokens, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct buf input = {0};
    struct cli_model model = {0};
    struct prompt prompt = {0};
    isotile_status status = make_prompt(options, &input, &model, &prompt, err);
    if (status == ISOTILE_OK)
        status = print_prompt(options, &prompt, err);
    prompt_free(&prompt);
    cli_model_close(&model);
    buf_free(&input);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    if (options->operand && options->messages_path)
        return error_set(err, ISOTILE_ERR_INVALID, "give either TEXT or --messages");
    return ISOTILE_OK;
}

const struct command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL [TEXT]",
    .summary = "print the token ids of a text or a chat",
    .details = "Prints the token ids of TEXT, or else of standard input verbatim, as a JSON array\n"
               "without BOS. It needs no weights and no known architecture.\n",
    .examples = "  isotile tokenize openai-community/gpt2 \"Hello, world\"\n"
                "  isotile tokenize ./model.gguf --messages request.json --show-text\n",
    .groups = FLAGS_TOKENIZE | FLAGS_TEMPLATE | FLAGS_JSON | FLAGS_HELP,
    .check = check,
    .run = run,
};
