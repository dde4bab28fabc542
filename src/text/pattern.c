#include "text/pattern.h"

#include "base/utf8.h"
#include "text/onig.h"
#include "text/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SOURCE_BYTES = 1 << 16,
    QUOTED_BYTES = 300,
    FIRST_STACK_BYTES = 1 << 20,
    MAX_STACK_BYTES = 1 << 30,
    QUICK_TURNS = 256, /* as PCRE2 counts them, from one place in the text */
    BASE_STEPS = 1 << 25,
    STEPS_PER_BYTE = 256,
    BYTES_PER_STEP = 8
};

struct code {
    pcre2_code *compiled;
    bool is_native; /* false where the system has no JIT compiler or forbids it */
};

/* PCRE2's own limit begins anew at each place in the text, and a long run of spaces needs a high
 * one. So a search that backtracks much is repeated with code that reports each step, and all such
 * searches of a matcher draw on one allowance. */
struct program {
    struct code quick, counted;
};

struct pattern {
    struct program usual;
    struct program recent; /* for text with characters newer than PCRE2's tables; may be empty */
    struct buf translation;
};

struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    size_t stack_bytes;
    size_t n_steps, most_steps, last_position; /* of the counted code */
};

static isotile_status compile_code(const struct buf *translation, uint32_t options,
                                   struct code *code, isotile_error *err) {
    int problem;
    PCRE2_SIZE offset;
    options |= PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE;
    code->compiled = pcre2_compile((PCRE2_SPTR)translation->data, translation->size, options,
                                   &problem, &offset, NULL);
    if (!code->compiled) {
        if (problem == PCRE2_ERROR_HEAP_FAILED)
            return error_no_memory(err);
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(problem, message, sizeof message);
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "%s", (const char *)message);
    }
    code->is_native = pcre2_jit_compile(code->compiled, PCRE2_JIT_COMPLETE) == 0;
    return ISOTILE_OK;
}

static isotile_status compile_program(const struct buf *translation, struct program *program,
                                      isotile_error *err) {
    TRY(compile_code(translation, 0, &program->quick, err));
    return compile_code(translation, PCRE2_AUTO_CALLOUT, &program->counted, err);
}

static void program_free(struct program *program) {
    pcre2_code_free(program->quick.compiled);
    pcre2_code_free(program->counted.compiled);
}

static isotile_status compile_literal(const char *source, size_t n_bytes, struct pattern *pattern,
                                      isotile_error *err) {
    buf_puts(&pattern->translation, "");
    for (size_t at = 0; at < n_bytes;) {
        int32_t code;
        at += utf8_decode(source + at, n_bytes - at, &code);
        buf_printf(&pattern->translation, "\\x{%x}", (unsigned)code);
    }
    if (pattern->translation.failed)
        return error_no_memory(err);
    return compile_program(&pattern->translation, &pattern->usual, err);
}

static isotile_status compile_expression(const char *source, size_t n_bytes,
                                         struct pattern *pattern, isotile_error *err) {
    TRY(onig_translate(source, n_bytes, false, &pattern->translation, err));
    TRY(compile_program(&pattern->translation, &pattern->usual, err));
    struct buf longer = {0};
    isotile_status status = onig_translate(source, n_bytes, true, &longer, err);
    if (status == ISOTILE_OK && longer.size > pattern->translation.size)
        status = compile_program(&longer, &pattern->recent, err);
    buf_free(&longer);
    return status;
}

isotile_status pattern_compile(const char *source, size_t n_bytes, bool is_literal,
                               struct pattern **pattern, isotile_error *err) {
    *pattern = NULL;
    if (n_bytes > MAX_SOURCE_BYTES)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "a pattern of %zu bytes is too long: the most is %d", n_bytes,
                         MAX_SOURCE_BYTES);
    struct pattern *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(err);
    isotile_status status = is_literal ? compile_literal(source, n_bytes, made, err)
                                       : compile_expression(source, n_bytes, made, err);
    if (status != ISOTILE_OK) {
        error_prefix(err, "in the pattern \"%.*s\"", (int)min_size(n_bytes, QUOTED_BYTES), source);
        pattern_destroy(made);
        return status;
    }
    *pattern = made;
    return ISOTILE_OK;
}

void pattern_destroy(struct pattern *pattern) {
    if (!pattern)
        return;
    program_free(&pattern->usual);
    program_free(&pattern->recent);
    buf_free(&pattern->translation);
    free(pattern);
}

void pattern_hash(const struct pattern *pattern, struct hasher *hasher) {
    hasher_add_field(hasher, pattern ? pattern->translation.data : "",
                     pattern ? pattern->translation.size : 0);
}

static int count_step(pcre2_callout_block *step, void *user) {
    struct matcher *matcher = user;
    size_t at = step->current_position;
    matcher->n_steps += 1 + (at - min_size(at, matcher->last_position)) / BYTES_PER_STEP;
    matcher->last_position = at;
    return matcher->n_steps > matcher->most_steps ? PCRE2_ERROR_CALLOUT : 0;
}

struct matcher *matcher_create(void) {
    struct matcher *matcher = calloc(1, sizeof *matcher);
    if (!matcher)
        return NULL;
    matcher->data = pcre2_match_data_create(1, NULL);
    matcher->context = pcre2_match_context_create(NULL);
    if (!matcher->data || !matcher->context) {
        matcher_destroy(matcher);
        return NULL;
    }
    matcher->most_steps = BASE_STEPS;
    pcre2_set_callout(matcher->context, count_step, matcher);
    pcre2_set_match_limit(matcher->context, QUICK_TURNS);
    pcre2_set_heap_limit(matcher->context, MAX_STACK_BYTES / 1024);
    pcre2_set_depth_limit(matcher->context, UINT32_MAX);
    return matcher;
}

void matcher_destroy(struct matcher *matcher) {
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
    free(matcher);
}

/* A repeated group takes stack for each repetition. Most texts never need more than the default. */
static bool grow_stack(struct matcher *matcher) {
    size_t n_bytes = matcher->stack ? 4 * matcher->stack_bytes : FIRST_STACK_BYTES;
    pcre2_jit_stack *stack =
        n_bytes <= MAX_STACK_BYTES ? pcre2_jit_stack_create(n_bytes, n_bytes, NULL) : NULL;
    if (!stack)
        return false;
    pcre2_jit_stack_assign(matcher->context, NULL, stack);
    pcre2_jit_stack_free(matcher->stack);
    matcher->stack = stack;
    matcher->stack_bytes = n_bytes;
    return true;
}

struct search search_begin(const struct pattern *pattern, struct matcher *matcher, const char *text,
                           size_t n_bytes) {
    bool is_recent = pattern->recent.quick.compiled && unicode_has_recent(text, n_bytes);
    matcher->most_steps += n_bytes * STEPS_PER_BYTE;
    return (struct search){.program = is_recent ? &pattern->recent : &pattern->usual,
                           .matcher = matcher,
                           .text = text,
                           .n_bytes = n_bytes};
}

static int run_code(const struct search *search, const struct code *code, size_t from) {
    struct matcher *matcher = search->matcher;
    int result;
    do {
        result = (code->is_native ? pcre2_jit_match : pcre2_match)(
            code->compiled, (PCRE2_SPTR)search->text, search->n_bytes, from, PCRE2_NO_UTF_CHECK,
            matcher->data, matcher->context);
    } while (result == PCRE2_ERROR_JIT_STACKLIMIT && grow_stack(matcher));
    return result;
}

static bool match_from(struct search *search, size_t from) {
    struct matcher *matcher = search->matcher;
    int result = run_code(search, &search->program->quick, from);
    if (result == PCRE2_ERROR_MATCHLIMIT) {
        matcher->last_position = from;
        pcre2_set_match_limit(matcher->context, UINT32_MAX);
        result = run_code(search, &search->program->counted, from);
        pcre2_set_match_limit(matcher->context, QUICK_TURNS);
    }
    if (result < 0) {
        search->failure = result == PCRE2_ERROR_NOMATCH ? 0 : result;
        return false;
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    search->start = bounds[0];
    search->end = bounds[1];
    return true;
}

bool search_next(struct search *search) {
    size_t from = search->end;
    bool follows_match = search->has_matched;
    search->has_matched = true;
    if ((follows_match && from == search->n_bytes) || !match_from(search, from))
        return false;
    if (!follows_match || search->end > from)
        return true;
    int32_t code;
    return match_from(search,
                      from + utf8_decode(search->text + from, search->n_bytes - from, &code));
}

isotile_status search_status(const struct search *search, isotile_error *err) {
    if (!search->failure)
        return ISOTILE_OK;
    if (search->failure == PCRE2_ERROR_CALLOUT)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the tokenizer's pattern backtracks for more than %zu steps on this text; "
                         "shorten its longest run of like characters, or repair the pattern",
                         search->matcher->most_steps);
    PCRE2_UCHAR message[160];
    pcre2_get_error_message(search->failure, message, sizeof message);
    return error_set(err, ISOTILE_ERR_MEMORY,
                     "the tokenizer's pattern cannot split this text (%s); shorten the text",
                     (const char *)message);
}
