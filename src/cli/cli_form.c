#include "cli/cli_form.h"

#include "base/file.h"
#include "cli/flags.h"
#include "cli/progress.h"

#include <string.h>
#include <unistd.h>

const char *cli_form_path(const struct options *options) {
    return options->schema_path ? options->schema_path : options->grammar_path;
}

isotile_status cli_form_check(const struct options *options, isotile_error *err) {
    const struct flag *given = NULL;
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        if (flag->group != FLAGS_FORM || !flag_is_given(options, flag))
            continue;
        if (given)
            return error_set(err, ISOTILE_ERR_INVALID, "--%s does not go with --%s", given->name,
                             flag->name);
        given = flag;
    }
    /* In llama.cpp, flags of the same names take the text itself. */
    const char *path = cli_form_path(options);
    if (given && path && (path[0] == '{' || strstr(path, "::=")) && access(path, F_OK) != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--%s takes a file, or - for standard input, and not the text itself",
                         given->name);
    return ISOTILE_OK;
}

static isotile_status read_file(const char *argument, struct cli_form *form, isotile_error *err) {
    const struct buf *text = &form->file_text;
    form->file_name = input_path(argument) ? argument : "standard input";
    TRY(file_read_text(input_path(argument), &form->file_text, err));
    if (text->size == 0)
        return error_set(err, ISOTILE_ERR_FORMAT, "%s is empty", form->file_name);
    if (strlen(text->data) != text->size)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s has a NUL byte at offset %zu; save it as UTF-8 text", form->file_name,
                         strlen(text->data));
    return ISOTILE_OK;
}

static isotile_status compile(const struct cli_form *form, const isotile_tokenizer *tokenizer,
                              const isotile_chat_options *chat, isotile_grammar **grammar,
                              isotile_error *err) {
    isotile_grammar_options options = form->options;
    options.may_think = chat != NULL;
    options.chat = chat;
    isotile_status status = isotile_grammar_compile(tokenizer, &options, grammar, err);
    if (status != ISOTILE_OK && form->file_name)
        error_prefix(err, "%s", form->file_name);
    return status;
}

/* An engine takes only a grammar of its own tokenizer, so this one is thrown away. That costs far
 * less than downloading or loading the weights only to find a typo. */
static isotile_status try_on_tokenizer(const struct cli_form *form, const char *model,
                                       isotile_error *err) {
    isotile_tokenizer *tokenizer;
    TRY(isotile_tokenizer_open(model, &progress_hub_options, &tokenizer, err));
    progress_clear();
    isotile_grammar *grammar;
    isotile_status status = compile(form, tokenizer, NULL, &grammar, err);
    isotile_grammar_close(grammar);
    isotile_tokenizer_close(tokenizer);
    return status;
}

isotile_status cli_form_open(const struct options *options, struct cli_form *form,
                             isotile_error *err) {
    *form = (struct cli_form){0};
    const char *path = cli_form_path(options);
    if (!path && !options->regex && !options->choices.n_items)
        return ISOTILE_OK;
    if (path)
        TRY(read_file(path, form, err));
    form->options =
        (isotile_grammar_options){.size = sizeof form->options,
                                  .json_schema = options->schema_path ? form->file_text.data : NULL,
                                  .regex = options->regex,
                                  .gbnf = options->grammar_path ? form->file_text.data : NULL,
                                  .choices = options->choices.items,
                                  .n_choices = options->choices.n_items};
    return try_on_tokenizer(form, options->model, err);
}

isotile_status cli_form_compile(struct cli_form *form, const struct cli_model *model, bool is_chat,
                                isotile_error *err) {
    if (!form->options.size)
        return ISOTILE_OK;
    isotile_chat_options chat = cli_model_chat_options(model);
    return compile(form, model->tokenizer, is_chat ? &chat : NULL, &form->grammar, err);
}

void cli_form_close(struct cli_form *form) {
    isotile_grammar_close(form->grammar);
    buf_free(&form->file_text);
}
