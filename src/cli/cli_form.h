/* cli_form: the form that --json-schema, --regex, --grammar or --choice asks of a reply. */
#pragma once

#include "cli/cli_model.h"

/* A zeroed struct asks for no form. Close it before its model. */
struct cli_form {
    isotile_grammar_options options; /* its size is 0 without a form */
    const char *file_name;           /* for messages; NULL if the form is an argument */
    struct buf file_text;
    isotile_grammar *grammar;
};

/* Refuses wrong usage of the four flags. */
isotile_status cli_form_check(const struct options *options, isotile_error *err);

/* The FILE argument of --json-schema or --grammar, or NULL. */
const char *cli_form_path(const struct options *options);

/* Reads the form, and finds its faults without the model's weights. Call cli_form_close whatever
 * the result. */
isotile_status cli_form_open(const struct options *options, struct cli_form *form,
                             isotile_error *err);

/* Sets `grammar`, if there is a form. */
isotile_status cli_form_compile(struct cli_form *form, const struct cli_model *model, bool is_chat,
                                isotile_error *err);
void cli_form_close(struct cli_form *form);
