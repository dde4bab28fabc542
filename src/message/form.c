#include "message/form.h"

#include "base/utf8.h"
#include "grammar/gbnf.h"
#include "grammar/regex.h"
#include "grammar/schema/schema.h"
#include "message/scan.h"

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
    const char *name;    /* of the answer's notation */
    struct expr *answer; /* NULL for free text */
    struct call_exprs calls;
    const struct call_format *format; /* NULL if there is none */
    struct program_root *roots;       /* the form's, and then one for each demand */
};

/* ---- The answer ---- */

static void set_answer(struct compilation *compilation, struct expr *expr, const char *excuse) {
    compilation->answer = demands_add(&compilation->demands, expr, compilation->name, excuse);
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
               regex_language(compilation->demands.draft, span_of(compilation->options->regex)),
               "it matches no text that this model can write");
}

static void read_gbnf(void *context) {
    struct compilation *compilation = context;
    set_answer(compilation,
               gbnf_parse(compilation->demands.draft, span_of(compilation->options->gbnf),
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
        LIST_PUSH(draft, words, span_of(choice));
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
           trie_find(compilation->demands.trie, span_of(markers->closer)) >= 0;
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
        struct expr *after =
            SEQUENCE(draft, marker_expr(draft, trie, markers->closer), expr_commit(draft),
                     gap_of(draft, rules->most_gap), roots[ROOT_ANSWER].expr);
        if (compilation->calls.in_thought)
            after = CHOICE(draft, after, compilation->calls.in_thought);
        struct expr *rest = roots[ROOT_IN_THOUGHT + i].expr =
            expr_rule(draft, SEQUENCE(draft, expr_any_text(draft), after));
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

static struct expr *answer_alone(const struct compilation *compilation) {
    struct draft *draft = compilation->demands.draft;
    if (compilation->options->must_call)
        return expr_nothing(draft);
    return compilation->answer ? compilation->answer : expr_any_text(draft);
}

static struct expr *answer_or_calls(const struct compilation *compilation) {
    struct draft *draft = compilation->demands.draft;
    struct call_rules *rules = &compilation->form->calls;
    struct expr *answer = answer_alone(compilation), *calls = compilation->calls.calls;
    if (!calls || rules->must_call)
        return calls ? calls : answer;
    if (compilation->form->has_channels)
        return answer;
    rules->may_follow_text = !compilation->answer && !rules->format->is_only_at_start;
    return rules->may_follow_text ? SEQUENCE(draft, answer, expr_optional(draft, calls))
                                  : CHOICE(draft, answer, calls);
}

static void add_channels(const struct compilation *compilation, struct program_root *roots) {
    struct draft *draft = compilation->demands.draft;
    struct expr *calls = compilation->calls.calls;
    struct channel_roots found = channels_expr(
        draft, compilation->demands.trie,
        (struct channel_plan){
            compilation->format, answer_alone(compilation), calls ? calls : expr_nothing(draft),
            .may_think = compilation->options->may_think,
            .has_preambles = !compilation->answer && !compilation->options->must_call});
    roots[ROOT_MAY_THINK].expr = found.in_header;
    roots[ROOT_IN_THOUGHT].expr = found.in_thought;
}

static void emit_roots(void *context) {
    struct compilation *compilation = context;
    struct demands *demands = &compilation->demands;
    struct draft *draft = demands->draft;
    size_t n_roots = N_FORM_ROOTS + demands->list.n;
    struct program_root *roots = compilation->roots = draft_array(draft, n_roots, sizeof *roots);
    struct expr *answer = expr_rule(draft, answer_or_calls(compilation));
    for (size_t i = 0; i < n_roots; i++)
        roots[i].expr = i < N_FORM_ROOTS ? answer : demands->list.items[i - N_FORM_ROOTS].rule;
    if (compilation->form->has_channels)
        add_channels(compilation, roots);
    else if (compilation->options->may_think)
        add_thoughts(compilation, roots);
    program_emit(draft, roots, n_roots, &demands->trie->bytes, &compilation->form->grammar.program);
}

static void compile(void *context) {
    struct compilation *compilation = context;
    struct demands *demands = &compilation->demands;
    const isotile_grammar_options *options = compilation->options;
    read_answer(compilation);
    if (options->tools)
        compilation->calls =
            tools_expr(demands, options, compilation->template_source, &compilation->form->calls);
    if (!compilation->calls.calls && (options->must_call || options->n_tool_names))
        draft_fail(demands->draft, ISOTILE_ERR_INVALID,
                   "tool_choice asks for a call, but there are no tools");
    if (!compilation->answer && !options->tools)
        draft_fail(demands->draft, ISOTILE_ERR_INVALID,
                   "give a JSON Schema, a regex, a grammar, choices or tools");
    compilation->format = tools_find_format(demands, options, compilation->template_source);
    compilation->form->has_channels = compilation->format && compilation->format->has_channels &&
                                      (options->may_think || compilation->calls.calls);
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

enum channel_place form_first_channel(const struct form *form, struct prompt_ending ending) {
    if (!form->has_channels)
        return CHANNELS_UNUSED;
    bool is_in_message = ending.channel == CHANNELS_IN_THOUGHT ||
                         (ending.channel == CHANNELS_IN_ANSWER && !form->calls.must_call);
    return is_in_message ? ending.channel : CHANNELS_IN_HEADER;
}

struct grammar_start form_start(struct form *form, const int32_t *prompt, size_t n_prompt) {
    struct prompt_ending ending =
        reasoning_read_prompt(form->grammar.trie->tokenizer, prompt, n_prompt);
    size_t root = ending.open         ? ROOT_IN_THOUGHT + (size_t)(ending.open - thought_markers)
                  : ending.has_closed ? ROOT_ANSWER
                                      : ROOT_MAY_THINK;
    enum channel_place place = form_first_channel(form, ending);
    if (place != CHANNELS_UNUSED)
        root = place == CHANNELS_IN_HEADER    ? ROOT_MAY_THINK
               : place == CHANNELS_IN_THOUGHT ? ROOT_IN_THOUGHT
                                              : ROOT_ANSWER;
    return (struct grammar_start){&form->grammar, form->entries[root]};
}
