#include "jinja/lexer.h"

#include "base/ascii.h"
#include "base/utf8.h"
#include "jinja/number.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

#include <string.h>

struct lexer {
    struct run *run;
    struct value source;
    size_t at;
    struct token *last;
};

/* Longer symbols come before their prefixes. */
static const char *const symbols[] = {"//", "**", "==", "!=", ">=", "<=", "+", "-", "/",
                                      "*",  "%",  "~",  "[",  "]",  "(",  ")", "{", "}",
                                      ">",  "<",  "=",  ".",  ":",  "|",  ",", ";"};

static int32_t code_at(const struct lexer *lexer, size_t at) {
    return jstr_code(lexer->source, at);
}

static bool has_at(const struct lexer *lexer, size_t at, const char *text) {
    return jstr_has_at(lexer->source, at, text);
}

static void move_to(struct lexer *lexer, size_t end) {
    for (; lexer->at < end; lexer->at++)
        lexer->run->line += jstr_text(lexer->source)[lexer->at] == '\n';
}

/* Makes a token of the source up to `end`. */
static struct token *emit(struct lexer *lexer, enum token_kind kind, size_t end) {
    struct token *token = jinja_syntax_alloc(lexer->run, sizeof *token);
    token->kind = kind;
    token->line = lexer->run->line;
    token->spelling = jv_part(lexer->source, lexer->at, end);
    token->next = token;
    lexer->last->next = token;
    lexer->last = token;
    move_to(lexer, end);
    return token;
}

static size_t skip_spaces(const struct lexer *lexer, size_t at) {
    while (jchar_is_space(code_at(lexer, at)))
        at = jstr_next(lexer->source, at);
    return at;
}

/* ---- Literals ---- */

static size_t skip_digits(const struct lexer *lexer, size_t at, int base) {
    while (ascii_digit_value(code_at(lexer, at + has_at(lexer, at, "_"))) < base)
        at++;
    return at;
}

static bool is_digit_at(const struct lexer *lexer, size_t at) {
    return ascii_is_digit(code_at(lexer, at));
}

/* The end of the fraction and exponent that begin at `at`, if any do. */
static size_t skip_float_tail(const struct lexer *lexer, size_t at) {
    if (has_at(lexer, at, ".") && is_digit_at(lexer, at + 1))
        at = skip_digits(lexer, at + 1, 10);
    size_t exponent = at + 1 + (has_at(lexer, at + 1, "+") || has_at(lexer, at + 1, "-"));
    if ((has_at(lexer, at, "e") || has_at(lexer, at, "E")) && is_digit_at(lexer, exponent))
        at = skip_digits(lexer, exponent, 10);
    return at;
}

static void lex_number(struct lexer *lexer) {
    size_t start = lexer->at, whole_end = skip_digits(lexer, start, 10);
    /* In `rows.0.1` the digits are two subscripts. */
    size_t end = has_at(lexer, start - 1, ".") ? whole_end : skip_float_tail(lexer, whole_end);
    bool is_float = end > whole_end;
    if (!is_float && has_at(lexer, start, "0")) {
        int32_t letter = code_at(lexer, start + 1) | ('a' - 'A');
        bool has_prefix = letter == 'x' || letter == 'o' || letter == 'b';
        end = has_prefix ? skip_digits(lexer, start + 2, 16) : skip_digits(lexer, start, 1);
    }
    struct token *token = emit(lexer, TOKEN_NUMBER, end);
    token->value.kind = is_float ? KIND_FLOAT : KIND_INT;
    if (is_float ? !jnum_parse_float(lexer->run, token->spelling, &token->value.real)
                 : !jnum_parse_int(lexer->run, token->spelling, 0, &token->value.integer))
        jinja_fail(lexer->run, "'%.*s' is not a number", JSTR_ARGS(token->spelling));
}

/* Reads the digits of an escape and returns their end. */
static size_t read_code(struct lexer *lexer, size_t at, int base, size_t min_digits,
                        size_t max_digits, struct value *string) {
    size_t end = at;
    int64_t code = 0;
    for (; end < at + max_digits && ascii_digit_value(code_at(lexer, end)) < base; end++)
        code = code * base + ascii_digit_value(code_at(lexer, end));
    if (end < at + min_digits || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        jinja_fail(lexer->run, "an escape in a string names no character");
    jstr_add_char(lexer->run, string, (int32_t)code, false);
    return end;
}

/* Reads what follows a backslash and returns its end. */
static size_t read_escape(struct lexer *lexer, size_t at, struct value *string) {
    static const char meanings[0x80] = {
        ['a'] = '\a', ['b'] = '\b', ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r',
        ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\', ['\''] = '\'', ['"'] = '"'};
    int32_t code = code_at(lexer, at);
    size_t n_hex = code == 'x' ? 2 : code == 'u' ? 4 : code == 'U' ? 8 : 0;
    if (n_hex)
        return read_code(lexer, at + 1, 16, n_hex, n_hex, string);
    if (ascii_digit_value(code) < 8)
        return read_code(lexer, at, 8, 1, 3, string);
    if (code == 'N')
        jinja_fail(lexer->run, "\\N{...} is not supported; write the character itself");
    if (code == '\n')
        return at + 1;
    if (code >= 0 && code < 0x80 && meanings[code]) {
        jstr_add_char(lexer->run, string, meanings[code], false);
        return at + 1;
    }
    jstr_puts(lexer->run, string, "\\", false);
    return at;
}

static void lex_string(struct lexer *lexer) {
    struct value string = jv_empty(KIND_STRING);
    int32_t quote = code_at(lexer, lexer->at);
    size_t at = lexer->at + 1;
    for (int32_t code; (code = code_at(lexer, at)) != quote;) {
        if (code < 0)
            jinja_fail(lexer->run, "a string has no closing quote");
        if (code == '\\') {
            at = read_escape(lexer, at + 1, &string);
        } else {
            jstr_add_char(lexer->run, &string, code, false);
            at = jstr_next(lexer->source, at);
        }
    }
    emit(lexer, TOKEN_STRING, at + 1)->value = string;
}

/* ---- The inside of a tag ---- */

static void lex_name(struct lexer *lexer) {
    size_t end = lexer->at;
    while (jchar_is_word(code_at(lexer, end)))
        end = jstr_next(lexer->source, end);
    emit(lexer, TOKEN_NAME, end);
}

/* Returns by how much the symbol changes the number of open brackets. */
static int lex_symbol(struct lexer *lexer) {
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (has_at(lexer, lexer->at, symbols[i])) {
            emit(lexer, TOKEN_SYMBOL, lexer->at + strlen(symbols[i]));
            return (strchr("([{", symbols[i][0]) != NULL) - (strchr(")]}", symbols[i][0]) != NULL);
        }
    }
    struct value stray = jv_part(lexer->source, lexer->at, jstr_next(lexer->source, lexer->at));
    jinja_fail(lexer->run, "unexpected character '%.*s'", JSTR_ARGS(stray));
}

/* If `closer` is at `at`, where the text after it begins, else 0. A minus before the closer eats
 * all white space after it. Otherwise a tag or comment eats one newline, unless it has a plus. */
static size_t match_closer(const struct lexer *lexer, size_t at, const char *closer) {
    bool is_print = closer[0] == '}';
    if (has_at(lexer, at, "-") && has_at(lexer, at + 1, closer))
        return skip_spaces(lexer, at + 3);
    if (has_at(lexer, at, "+") && has_at(lexer, at + 1, closer) && !is_print)
        return at + 3;
    if (has_at(lexer, at, closer))
        return at + 2 + (!is_print && has_at(lexer, at + 2, "\n"));
    return 0;
}

static void lex_inside(struct lexer *lexer, const char *closer, enum token_kind closer_kind) {
    int first_line = lexer->run->line;
    for (int n_open = 0;;) {
        move_to(lexer, skip_spaces(lexer, lexer->at));
        size_t end = n_open > 0 ? 0 : match_closer(lexer, lexer->at, closer);
        int32_t code = code_at(lexer, lexer->at);
        if (end) {
            emit(lexer, closer_kind, lexer->at + 2 + (code != closer[0]));
            move_to(lexer, end);
            return;
        }
        if (code < 0) {
            lexer->run->line = first_line;
            jinja_fail(lexer->run, "%s is missing", n_open > 0 ? "a closing bracket" : closer);
        }
        if (is_digit_at(lexer, lexer->at))
            lex_number(lexer);
        else if (jchar_is_word(code))
            lex_name(lexer);
        else if (code == '"' || code == '\'')
            lex_string(lexer);
        else
            n_open += lex_symbol(lexer);
    }
}

/* ---- Text ---- */

static size_t find_opener(const struct lexer *lexer, size_t at) {
    while (at < lexer->source.size && !has_at(lexer, at, "{{") && !has_at(lexer, at, "{%") &&
           !has_at(lexer, at, "{#"))
        at++;
    return at;
}

static size_t skip_opener(const struct lexer *lexer, size_t opener) {
    return opener + 2 + (has_at(lexer, opener + 2, "-") || has_at(lexer, opener + 2, "+"));
}

/* Emits the text up to an opener. A minus in the opener eats all white space before it. Otherwise
 * a tag or comment eats its indentation, unless it has a plus. */
static void lex_text(struct lexer *lexer, size_t opener) {
    struct value text = jv_part(lexer->source, lexer->at, opener);
    size_t bare_end =
        lexer->at + jstr_strip(lexer->run, text, jv_empty(KIND_NONE), SIDE_RIGHT).size;
    size_t end = opener;
    if (has_at(lexer, opener + 2, "-")) {
        end = bare_end;
    } else if (opener < lexer->source.size && !has_at(lexer, opener, "{{") &&
               !has_at(lexer, opener + 2, "+")) {
        size_t line_start = opener;
        while (line_start > bare_end && !has_at(lexer, line_start - 1, "\n"))
            line_start--;
        if (line_start == 0 || has_at(lexer, line_start - 1, "\n"))
            end = line_start;
    }
    if (end > lexer->at)
        emit(lexer, TOKEN_TEXT, end);
    move_to(lexer, opener);
}

/* If the tag at `opener` holds just `word`, where its closer is, else 0. */
static size_t match_bare_tag(const struct lexer *lexer, size_t opener, const char *word) {
    if (!has_at(lexer, opener, "{%"))
        return 0;
    size_t at = skip_spaces(lexer, skip_opener(lexer, opener));
    if (!has_at(lexer, at, word))
        return 0;
    at = skip_spaces(lexer, at + strlen(word));
    return match_closer(lexer, at, "%}") ? at : 0;
}

static void lex_raw(struct lexer *lexer, size_t closer) {
    /* Unlike other tags, this one keeps the newline after it. */
    move_to(lexer, has_at(lexer, closer, "%}") ? closer + 2 : match_closer(lexer, closer, "%}"));
    size_t opener = lexer->at;
    while (!(closer = match_bare_tag(lexer, opener, "endraw")))
        if (++opener >= lexer->source.size)
            jinja_fail(lexer->run, "'raw' has no 'endraw'");
    lex_text(lexer, opener);
    move_to(lexer, match_closer(lexer, closer, "%}"));
}

static void skip_comment(struct lexer *lexer) {
    size_t at = skip_opener(lexer, lexer->at);
    while (!match_closer(lexer, at, "#}"))
        if (++at >= lexer->source.size)
            jinja_fail(lexer->run, "#} is missing");
    move_to(lexer, match_closer(lexer, at, "#}"));
}

/* Makes every line end a "\n" and drops the last one. */
static struct value normalise_lines(struct run *run, struct value source) {
    struct value newline = jstr_own(run, "\n");
    source = jstr_replace(run, source, jstr_own(run, "\r\n"), newline, -1);
    source = jstr_replace(run, source, jstr_own(run, "\r"), newline, -1);
    bool ends_in_newline = source.size > 0 && jstr_has_at(source, source.size - 1, "\n");
    return jv_part(source, 0, source.size - ends_in_newline);
}

const struct token *jinja_lex(struct run *run, const char *source, size_t n_bytes) {
    size_t n_valid = utf8_valid_length(source, n_bytes);
    struct token head = {0};
    struct lexer lexer = {run, normalise_lines(run, jstr_new(run, source, n_valid, false)), 0,
                          &head};
    if (n_valid < n_bytes) {
        move_to(&lexer, lexer.source.size);
        run->line += n_valid > 0 && source[n_valid - 1] == '\n';
        jinja_fail(run, "the template is not valid UTF-8");
    }
    for (;;) {
        lex_text(&lexer, find_opener(&lexer, lexer.at));
        if (lexer.at == lexer.source.size)
            break;
        size_t raw_closer = match_bare_tag(&lexer, lexer.at, "raw");
        if (raw_closer) {
            lex_raw(&lexer, raw_closer);
        } else if (has_at(&lexer, lexer.at, "{#")) {
            skip_comment(&lexer);
        } else if (has_at(&lexer, lexer.at, "{{")) {
            emit(&lexer, TOKEN_PRINT_OPEN, skip_opener(&lexer, lexer.at));
            lex_inside(&lexer, "}}", TOKEN_PRINT_CLOSE);
        } else {
            emit(&lexer, TOKEN_TAG_OPEN, skip_opener(&lexer, lexer.at));
            lex_inside(&lexer, "%}", TOKEN_TAG_CLOSE);
        }
    }
    emit(&lexer, TOKEN_END, lexer.at);
    return head.next;
}
