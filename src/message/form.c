#include "message/form.h"

#include "base/utf8.h"
#include "grammar/gbnf.h"
#include "grammar/regex.h"
#include "grammar/schema/schema.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_THOUGHT_SPACES = 2
};

struct compilation {
    struct demands demands;
    const isotile_grammar_options *options;
    const char *template_source;
    struct form *form;
    const char *name; /* of the answer's notation */
    struct expr *answer;
    struct program_root *roots; /* the form's, and then one for each demand */
};

/* ---- The answer ---- */

static void set_answer(struct compilation *compilation, struct expr *expr, const char *excuse) {
    compilation->answer = demands_add(&compilation->demands, expr, compilation->name, excuse);
}

static struct span whole(const char *text) {
    return (struct span){text, strlen(text)};
}

static void read_schema(void *context) {
    struct compilation *compilation = context;
    struct draft *draft = compilation->demands.draft;
    struct schema *schema =
        schema_open(draft, schema_parse_json(draft, compilation->options->json_schema), false);
    struct expr *values = schema_values(schema, schema_root(schema, TYPE_ANY), TYPE_ANY);
    schema_finish(schema);
    set_answer(compilation, values, schema_excuse(schema));
}

static void read_regex(void *context) {
    struct compilation *compilation = context;
    set_answer(compilation,
               regex_language(compilation->demands.draft, whole(compilation->options->regex)),
               "it matches no text that this model can write");
}

static void read_gbnf(void *context) {
    struct compilation *compilation = context;
    set_answer(compilation,
               gbnf_parse(compilation->demands.draft, whole(compilation->options->gbnf),
                          compilation->demands.trie),
               "`root` matches no text that this model can write; does a rule lack a way to end?");
}

static void read_choices(void *context) {
    struct compilation *compilation = context;
    struct draft *draft = compilation->demands.draft;
    span_list words = {0};
    size_t n_bytes = 0;
    for (size_t i = 0; i < compilation->options->n_choices; i++) {
        const char *choice =
            compilation->options->choices ? compilation->options->choices[i] : NULL;
        if (!choice || utf8_valid_length(choice, strlen(choice)) < strlen(choice))
            draft_fail(draft, ISOTILE_ERR_INVALID, "item %zu is not UTF-8 text", i);
        if ((n_bytes += strlen(choice) + 1) > GRAMMAR_MAX_SOURCE_BYTES)
            draft_fail(draft, ISOTILE_ERR_UNSUPPORTED, "too large: they may have %d bytes in all",
                       GRAMMAR_MAX_SOURCE_BYTES);
        LIST_PUSH(draft, words, whole(choice));
    }
    set_answer(compilation, expr_words(draft, words),
               words.n ? "this model can write none of them" : "there must be at least one");
}

static void read_answer(struct compilation *compilation) {
    const isotile_grammar_options *options = compilation->options;
    const struct {
        bool is_given;
        const char *name;
        void (*read)(void *compilation);
    } notations[] = {{options->json_schema != NULL, "JSON Schema", read_schema},
                     {options->regex != NULL, "regex", read_regex},
                     {options->gbnf != NULL, "grammar", read_gbnf},
                     {options->choices || options->n_choices, "choices", read_choices}};
    for (size_t i = 0; i < COUNT_OF(notations); i++) {
        if (!notations[i].is_given)
            continue;
        if (compilation->name)
            draft_fail(compilation->demands.draft, ISOTILE_ERR_INVALID,
                       "a reply can have one form, but both %s and %s are given", compilation->name,
                       notations[i].name);
        compilation->name = notations[i].name;
        demands_run_named(&compilation->demands, compilation->name, notations[i].read, compilation);
    }
}

/* ---- Thinking ---- */

static bool is_known(const struct compilation *compilation, const struct thought_markers *markers) {
    return strstr(compilation->template_source, markers->closer) ||
           trie_find(compilation->demands.trie, whole(markers->closer)) >= 0;
}

/* As many line breaks as there are, which is how the reader takes them. */
static struct expr *gap_of(struct draft *draft, size_t most) {
    if (most == 0)
        return expr_empty(draft);
    return expr_optional(draft, SEQUENCE(draft, expr_text(draft, "\n"), expr_commit(draft),
                                         gap_of(draft, most - 1)));
}

/* Before an answer with a form, white space would leave the model no choice but to think. */
static void add_thoughts(const struct compilation *compilation, struct program_root *roots) {
    struct draft *draft = compilation->demands.draft;
    const struct trie *trie = compilation->demands.trie;
    struct thought_rules *rules = &compilation->form->thoughts;
    bool is_free = !compilation->name && !compilation->options->must_call;
    *rules = (struct thought_rules){.most_lead = is_free ? MOST_THOUGHT_SPACES : 0,
                                    .most_gap = MOST_THOUGHT_SPACES};
    struct expr *lead =
        expr_repeat(draft, expr_ascii(draft, "\t\n\r\r  "), 0, (uint32_t)rules->most_lead);
    for (size_t i = 0; i < N_THOUGHT_MARKERS; i++) {
        const struct thought_markers *markers = &thought_markers[i];
        struct expr *rest = roots[ROOT_IN_THOUGHT + i].expr =
            expr_rule(draft, SEQUENCE(draft, expr_any_text(draft),
                                      marker_expr(draft, trie, markers->closer), expr_commit(draft),
                                      gap_of(draft, rules->most_gap), roots[ROOT_ANSWER].expr));
        if (!is_known(compilation, markers))
            continue;
        rules->markers |= 1u << i;
        roots[ROOT_MAY_THINK].expr =
            CHOICE(draft, roots[ROOT_MAY_THINK].expr,
                   SEQUENCE(draft, lead, marker_expr(draft, trie, markers->opener),
                            expr_commit(draft), rest));
    }
}

/* ---- The whole ---- */

static void emit_roots(void *context) {
    struct compilation *compilation = context;
    struct demands *demands = &compilation->demands;
    struct draft *draft = demands->draft;
    size_t n_roots = N_FORM_ROOTS + demands->list.n;
    struct program_root *roots = compilation->roots = draft_array(draft, n_roots, sizeof *roots);
    struct expr *answer = expr_rule(draft, compilation->answer);
    for (size_t i = 0; i < n_roots; i++)
        roots[i].expr = i < N_FORM_ROOTS ? answer : demands->list.items[i - N_FORM_ROOTS].rule;
    if (compilation->options->may_think)
        add_thoughts(compilation, roots);
    program_emit(draft, roots, n_roots, &demands->trie->bytes, &compilation->form->grammar.program);
}

static void compile(void *context) {
    struct compilation *compilation = context;
    struct demands *demands = &compilation->demands;
    const isotile_grammar_options *options = compilation->options;
    read_answer(compilation);
    if (options->tools)
        compilation->answer = tools_expr(demands, options, compilation->template_source,
                                         compilation->answer, &compilation->form->calls);
    else if (options->must_call || options->n_tool_names)
        draft_fail(demands->draft, ISOTILE_ERR_INVALID,
                   "tool_choice asks for a call, but there are no tools");
    if (!compilation->answer)
        draft_fail(demands->draft, ISOTILE_ERR_INVALID,
                   "give a JSON Schema, a regex, a grammar, choices or tools");
    const char *name = compilation->name ? compilation->name : "tools";
    demands_run_named(demands, name, emit_roots, compilation);
    for (size_t i = 0; i < demands->list.n; i++)
        if (compilation->roots[N_FORM_ROOTS + i].entry == PC_FAIL)
            draft_fail(demands->draft, ISOTILE_ERR_INVALID, "%s: %s", demands->list.items[i].name,
                       demands->list.items[i].excuse);
    for (size_t i = 0; i < N_FORM_ROOTS; i++)
        compilation->form->entries[i] = compilation->roots[i].entry;
}

static void destroy(struct grammar *grammar) {
    struct form *form = (struct form *)grammar;
    program_free(&grammar->program);
    call_rules_free(&form->calls);
    free(form);
}

isotile_status form_compile(const struct trie *trie, const isotile_grammar_options *options,
                            const char *template_source, struct form **out, isotile_error *err) {
    struct form *form = calloc(1, sizeof *form);
    if (!form)
        return error_no_memory(err);
    form->grammar = (struct grammar){.trie = trie, .n_users = 1, .destroy = destroy};
    struct draft draft = {0};
    isotile_status status = draft_try(
        &draft, compile, &(struct compilation){{&draft, trie}, options, template_source, form});
    draft_free(&draft);
    if (status == ISOTILE_OK) {
        *out = form;
        return ISOTILE_OK;
    }
    destroy(&form->grammar);
    return error_set(err, status, "%s", draft.failure.message);
}

struct grammar_start form_start(struct form *form, const int32_t *prompt, size_t n_prompt) {
    struct prompt_ending ending =
        reasoning_read_prompt(form->grammar.trie->tokenizer, prompt, n_prompt);
    size_t root = ending.open         ? ROOT_IN_THOUGHT + (size_t)(ending.open - thought_markers)
                  : ending.has_closed ? ROOT_ANSWER
                                      : ROOT_MAY_THINK;
    return (struct grammar_start){&form->grammar, form->entries[root]};
}
