#include "tile/ir/scanner.h"

#include "base/ascii.h"

struct scanner scanner_of_file(struct tile_program *program, const char *file, struct slice text) {
    struct scanner s = {program, text.data, text.data + text.size, file, 1, text.data};
    scanner_take(&s, "\xef\xbb\xbf");
    return s;
}

struct scanner scanner_of_slice(struct tile_program *program, struct slice slice) {
    const char *data = slice.size ? slice.data : "";
    return (struct scanner){program, data, data + slice.size, .line_start = data};
}

static bool is_word_part(char c) {
    return ascii_is_alnum(c) || ascii_is_one_of(c, "_$.-");
}

static bool is_at(const struct scanner *s, const char *text) {
    size_t n = strlen(text);
    return (size_t)(s->end - s->at) >= n && memcmp(s->at, text, n) == 0;
}

static void advance(struct scanner *s) {
    char c = *s->at++;
    if (c == '\n' || (c == '\r' && !is_at(s, "\n"))) {
        s->line++;
        s->line_start = s->at;
    }
}

static void skip_space(struct scanner *s) {
    for (bool in_comment = false; s->at < s->end; advance(s)) {
        in_comment = *s->at != '\n' && *s->at != '\r' && (in_comment || is_at(s, "//"));
        if (!in_comment && !ascii_is_space(*s->at))
            break;
    }
    if (s->file)
        s->program->reading =
            (struct tile_location){s->file, s->line, (size_t)(s->at - s->line_start) + 1};
}

void scanner_fail(struct scanner *s, const char *what) {
    skip_space(s);
    struct slice found = {s->at, 0};
    while (found.size < 24 && s->at + found.size < s->end &&
           !ascii_is_one_of(s->at[found.size], " \r\n"))
        found.size++;
    if (found.size == 0)
        tile_malformed(s->program, "expected %s, but %s", what,
                       s->file ? "the text ends" : "there is none");
    tile_malformed(s->program, "expected %s, but found `%.*s`", what, SLICE(found));
}

char scanner_peek(struct scanner *s) {
    skip_space(s);
    if (s->at < s->end && !*s->at)
        tile_malformed(s->program, "a zero byte; this is not text");
    return (char)(s->at < s->end ? *s->at : 0);
}

bool scanner_sees(struct scanner *s, const char *text) {
    skip_space(s);
    return is_at(s, text);
}

bool scanner_take(struct scanner *s, const char *text) {
    bool is_there = scanner_sees(s, text);
    s->at += is_there ? strlen(text) : 0;
    return is_there;
}

void scanner_expect(struct scanner *s, const char *text) {
    char quoted[24] = "`";
    if (scanner_take(s, text))
        return;
    strncat(quoted, text, sizeof quoted - 3);
    quoted[strlen(quoted)] = '`';
    scanner_fail(s, quoted);
}

bool scanner_ends_line(const struct scanner *s) {
    struct scanner ahead = *s;
    ahead.file = NULL;
    skip_space(&ahead);
    return ahead.at == ahead.end || ahead.line != s->line;
}

struct slice scanner_word(struct scanner *s) {
    skip_space(s);
    const char *first = s->at;
    while (s->at < s->end && is_word_part(*s->at) && !is_at(s, "->"))
        s->at++;
    return (struct slice){first, (size_t)(s->at - first)};
}

static void skip_string(struct scanner *s) {
    for (s->at++; s->at < s->end && *s->at != '"' && *s->at != '\n'; s->at++)
        s->at += *s->at == '\\' && s->at + 1 < s->end;
    if (!is_at(s, "\""))
        tile_malformed(s->program, "a string does not end");
    s->at++;
}

static struct slice balanced(struct scanner *s, bool is_atom) {
    skip_space(s);
    const char *first = s->at;
    size_t depth = 0;
    while (s->at < s->end) {
        char c = *s->at;
        bool is_arrow = is_at(s, "->");
        bool ends_atom = is_arrow || !(is_word_part(c) || ascii_is_one_of(c, "!#+<"));
        if (depth == 0 && (is_atom ? ends_atom : ascii_is_one_of(c, ",)]}>")))
            break;
        if (c == '"') {
            skip_string(s);
            continue;
        }
        s->at += is_arrow;
        depth += ascii_is_one_of(c, "([{<");
        depth -= ascii_is_one_of(c, ")]}>");
        advance(s);
    }
    if (depth > 0)
        scanner_fail(s, "a closing bracket");
    size_t size = (size_t)(s->at - first);
    while (size > 0 && ascii_is_space(first[size - 1]))
        size--;
    return (struct slice){first, size};
}

struct slice scanner_atom(struct scanner *s) {
    struct slice atom = balanced(s, true);
    if (atom.size == 0)
        scanner_fail(s, "a name, a number or a type");
    return atom;
}

struct slice scanner_item(struct scanner *s) {
    return balanced(s, false);
}

int64_t scanner_integer(struct scanner *s) {
    bool is_negative = scanner_take(s, "-");
    int base = scanner_take(s, "0x") ? 16 : 10;
    uint64_t size = 0;
    if (ascii_digit_value(scanner_peek(s)) >= base)
        scanner_fail(s, "an integer");
    for (; s->at < s->end && ascii_digit_value(*s->at) < base; s->at++)
        if (__builtin_mul_overflow(size, base, &size) ||
            __builtin_add_overflow(size, ascii_digit_value(*s->at), &size))
            tile_malformed(s->program, "an integer has more than 64 bits");
    return (int64_t)(is_negative ? 0 - size : size);
}

char *scanner_string(struct scanner *s) {
    if (scanner_peek(s) != '"')
        scanner_fail(s, "a string");
    const char *from = s->at + 1;
    skip_string(s);
    char *text = TILE_NEW(s->program, char, (size_t)(s->at - from)), *to = text;
    for (; from + 1 < s->at; from++, to++) {
        *to = *from;
        if (*from != '\\')
            continue;
        from++;
        if (ascii_hex_byte(from) >= 0) {
            *to = (char)ascii_hex_byte(from);
            from++;
        } else {
            *to = (char)(*from == 'n' ? '\n' : *from == 't' ? '\t' : *from);
        }
    }
    return text;
}
