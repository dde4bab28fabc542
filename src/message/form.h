/* form: the grammar of a whole reply: perhaps a thought, and then an answer or tool calls. It is
 * what the public header calls a grammar. It does not change, so any thread may use it. */
#pragma once

#include "grammar/grammar.h"
#include "message/reasoning.h"
#include "message/tools.h"

enum {
    ROOT_ANSWER,
    ROOT_MAY_THINK,  /* with channels, in a header */
    ROOT_IN_THOUGHT, /* one for each pair of markers; with channels, the first */
    N_FORM_ROOTS = ROOT_IN_THOUGHT + N_THOUGHT_MARKERS
};

struct form {
    struct grammar grammar; /* first, so that a pointer to it is one to the form */
    uint32_t entries[N_FORM_ROOTS];
    struct thought_rules thoughts; /* zeroed if there can be none */
    struct call_rules calls;
    bool has_channels; /* and so no other kind of thought */
};

/* The template's source may be empty. Let go of the form with grammar_release. */
isotile_status form_compile(const struct trie *trie, const isotile_grammar_options *options,
                            const char *template_source, struct form **form, isotile_error *err);

/* Where the reply begins among the channels, if the form has them. */
enum channel_place form_first_channel(const struct form *form, struct prompt_ending ending);

/* Where the reply to this prompt begins. */
struct grammar_start form_start(struct form *form, const int32_t *prompt, size_t n_prompt);
