/* Filters that fit a text to a width. */
#include "base/ascii.h"
#include "jinja/builtin.h"
#include "jinja/collection.h"
#include "jinja/operators.h"
#include "jinja/repr.h"
#include "jinja/str.h"
#include "jinja/unicode.h"

static int64_t length_of(struct run *run, struct value text) {
    return (int64_t)jv_length(run, text);
}

BUILTIN(filter_center) {
    return jstr_pad(run, jv_to_string(run, call->self), jinja_integer_or(run, call->arg[0], 80),
                    jstr_own(run, " "), SIDE_BOTH);
}

BUILTIN(filter_indent) {
    struct value text = jv_string(run, call->self), result = jv_part(text, 0, 0);
    struct value indentation = jstr_indentation(run, jv_or(call->arg[0], jv_int(4)));
    bool indents_first = jv_truth(call->arg[1]), indents_blank = jv_truth(call->arg[2]);
    jstr_puts(run, &text, "\n", false); /* so that a final line end is followed by a line */
    struct value lines = jstr_lines(run, text, false);
    for (size_t i = 0; i < lines.size; i++) {
        struct value line = *jv_at(lines, i);
        if (i > 0) /* any line end becomes a newline, and keeps its mark */
            jstr_puts(run, &result, "\n", jstr_is_data(text, line.offset - text.offset - 1));
        if (i == 0 ? indents_first : line.size > 0 || indents_blank)
            jstr_append(run, &result, indentation);
        jstr_append(run, &result, line);
    }
    return result;
}

BUILTIN(filter_truncate) {
    struct value text = call->self, end = jv_or(call->arg[2], jstr_own(run, "..."));
    int64_t length = jinja_integer_or(run, call->arg[0], 255);
    int64_t leeway = jinja_integer_or(run, call->arg[3], 5);
    if (length < length_of(run, end) || leeway < 0)
        jinja_fail(run, "truncate needs a length that holds its ending, and no negative leeway");
    if (length_of(run, text) - leeway <= length)
        return text;
    text = jv_part(text, 0, jstr_offset(run, jv_string(run, text), length - length_of(run, end)));
    if (!jv_truth(call->arg[1]))
        text = *jv_at(jstr_split(run, text, jstr_own(run, " "), 1, SIDE_RIGHT), 0);
    return jop_apply(run, OP_ADD, text, end);
}

/* ---- wordwrap, which follows Python's textwrap ---- */

struct wrapping {
    int64_t width;
    bool breaks_words, breaks_at_hyphens;
};

/* The character `distance` characters from the one at `at`, or -1. */
static int32_t code_near(struct value text, size_t at, int distance) {
    for (; distance > 0; distance--)
        at = jstr_next(text, at);
    for (; distance < 0; distance++) {
        if (at == 0)
            return -1;
        at = jstr_previous(text, at);
    }
    return jstr_code(text, at);
}

static bool is_letter_near(struct value text, size_t at, int distance) {
    int32_t code = code_near(text, at, distance);
    return jchar_is_word(code) && !ascii_is_digit(code);
}

/* Whether two letters, perhaps with a hyphen between them, lead away from the hyphen at `at`. */
static bool has_word_beside(struct value text, size_t at, int direction) {
    bool has_gap = code_near(text, at, 2 * direction) == '-';
    return is_letter_near(text, at, direction) &&
           is_letter_near(text, at, (2 + has_gap) * direction);
}

/* If a dash of two or more hyphens between words begins at `at`, its end, else 0. */
static size_t dash_end(struct value text, size_t at) {
    int32_t before = code_near(text, at, -1);
    bool follows_word = jchar_is_word(before) || ascii_is_one_of(before, "!\"'&.,?");
    size_t end = at;
    while (follows_word && jstr_has_at(text, end, "-"))
        end++;
    return end >= at + 2 && jchar_is_word(jstr_code(text, end)) ? end : 0;
}

static bool is_blank_at(struct value text, size_t at) {
    return jstr_has_at(text, at, " ") || jstr_has_at(text, at, "\t");
}

/* The end of the run of blanks, the word or the part of a word that begins at `start`. */
static size_t chunk_end(struct value text, size_t start, bool breaks_at_hyphens) {
    bool is_blank = is_blank_at(text, start);
    if (breaks_at_hyphens && dash_end(text, start))
        return dash_end(text, start);
    size_t at = jstr_next(text, start);
    for (; at < text.size && is_blank_at(text, at) == is_blank; at = jstr_next(text, at)) {
        if (!breaks_at_hyphens || !jstr_has_at(text, at, "-"))
            continue;
        if (has_word_beside(text, at, -1) && has_word_beside(text, at, 1))
            return at + 1;
        if (dash_end(text, at))
            break;
    }
    return at;
}

/* How many bytes of a chunk that no line can hold go on a line with `room` characters left. */
static size_t cut_chunk(struct run *run, struct value chunk, int64_t room, bool breaks_at_hyphens) {
    size_t end = jstr_offset(run, chunk, room), first_other = 0;
    while (first_other < end && jstr_has_at(chunk, first_other, "-"))
        first_other++;
    for (size_t at = end; breaks_at_hyphens && at > first_other; at--)
        if (jstr_has_at(chunk, at - 1, "-"))
            return at;
    return end;
}

static bool is_all_space(struct run *run, struct value text) {
    return jstr_strip(run, text, jv_empty(KIND_NONE), SIDE_LEFT).size == 0;
}

static struct value wrap_paragraph(struct run *run, struct value text,
                                   const struct wrapping *wrapping) {
    struct value lines = jv_empty(KIND_LIST);
    size_t at = 0, end = chunk_end(text, 0, wrapping->breaks_at_hyphens); /* the next chunk */
    while (at < text.size) {
        size_t line_start = at, last_start = at;
        int64_t room = wrapping->width;
        for (bool may_skip = lines.size > 0; at < text.size; may_skip = false) {
            struct value chunk = jv_part(text, at, end);
            int64_t length = length_of(run, chunk);
            jinja_spend(run, 1 + chunk.size / 8);
            if (may_skip && is_all_space(run, chunk)) {
                line_start = last_start = end;
            } else if (length > wrapping->width && wrapping->breaks_words) {
                last_start = at;
                at += cut_chunk(run, chunk, room, wrapping->breaks_at_hyphens);
                break;
            } else if (length > room && at > line_start) {
                break;
            } else {
                last_start = at;
                room -= length;
            }
            at = end;
            end = chunk_end(text, at, wrapping->breaks_at_hyphens);
        }
        size_t line_end = is_all_space(run, jv_part(text, last_start, at)) ? last_start : at;
        if (line_end > line_start)
            jlist_add(run, &lines, jv_part(text, line_start, line_end));
    }
    return lines;
}

BUILTIN(filter_wordwrap) {
    struct wrapping wrapping = {.width = jinja_integer_or(run, call->arg[0], 79),
                                .breaks_words = jv_truth(jv_or(call->arg[1], jv_bool(true))),
                                .breaks_at_hyphens = jv_truth(jv_or(call->arg[3], jv_bool(true)))};
    struct value line_end =
        jv_is_given(call->arg[2]) ? jv_string(run, call->arg[2]) : jstr_own(run, "\n");
    struct value paragraphs = jstr_lines(run, jstr_plain(jv_string(run, call->self)), false);
    if (wrapping.width < 1)
        jinja_fail(run, "wordwrap needs a positive width");
    for (size_t i = 0; i < paragraphs.size; i++) {
        struct value *paragraph = jv_at(paragraphs, i);
        *paragraph = jstr_join(run, line_end, wrap_paragraph(run, *paragraph, &wrapping));
    }
    return jstr_join(run, line_end, paragraphs);
}

/* ---- pprint ---- */

enum {
    PAGE_WIDTH = 80
};

/* Where a value goes: its first column, and how many closing characters will follow it. */
struct place {
    int64_t column, n_closers;
};

static void print_pretty(struct run *run, struct value *out, struct value value,
                         struct place place);

static bool fits(struct run *run, struct value value, struct place place) {
    int64_t length = length_of(run, jv_repr(run, value, REPR_SORTED));
    return place.column + length + place.n_closers <= PAGE_WIDTH;
}

static void break_line(struct run *run, struct value *out, int64_t column) {
    jstr_puts(run, out, "\n", false);
    jstr_append(run, out, jstr_indentation(run, jv_int(column)));
}

/* The end of the word at `at` and of the spaces after it. */
static size_t spaced_word_end(struct value text, size_t at) {
    while (at < text.size && !jchar_is_space(jstr_code(text, at)))
        at = jstr_next(text, at);
    while (jchar_is_space(jstr_code(text, at)))
        at = jstr_next(text, at);
    return at;
}

/* Cuts a string after its lines, and after words where a line is too long. */
static struct value cut_string(struct run *run, struct value string, struct place place) {
    struct value lines = jstr_lines(run, string, true), pieces = jv_empty(KIND_LIST);
    for (size_t i = 0; i < lines.size; i++) {
        struct value line = *jv_at(lines, i);
        size_t start = 0;
        for (size_t at = 0, end; at < line.size; at = end) {
            end = spaced_word_end(line, at);
            bool is_last = i + 1 == lines.size && end == line.size;
            struct place room = {place.column, is_last ? place.n_closers : 0};
            if (at > start && !fits(run, jv_part(line, start, end), room)) {
                jlist_add(run, &pieces, jv_part(line, start, at));
                start = at;
            }
        }
        jlist_add(run, &pieces, jstr_from(line, start));
    }
    return pieces;
}

static void print_long_string(struct run *run, struct value *out, struct value string,
                              struct place place) {
    bool is_outermost = place.column == 0; /* then its pieces need parentheses */
    place = is_outermost ? (struct place){1, 1} : place;
    struct value pieces = cut_string(run, string, place);
    jstr_puts(run, out, is_outermost && pieces.size > 1 ? "(" : "", false);
    for (size_t i = 0; i < pieces.size; i++) {
        if (i > 0)
            break_line(run, out, place.column);
        jstr_append(run, out, jv_repr(run, *jv_at(pieces, i), REPR_PLAIN));
    }
    jstr_puts(run, out, is_outermost && pieces.size > 1 ? ")" : "", false);
}

static void print_long_container(struct run *run, struct value *out, struct value container,
                                 struct place place) {
    bool is_dict = container.kind == KIND_DICT, is_list = container.kind == KIND_LIST;
    struct value items = is_dict ? jdict_sorted_items(run, container) : container;
    struct value closer = jstr_own(run, is_dict           ? "}"
                                        : is_list         ? "]"
                                        : items.size == 1 ? ",)"
                                                          : ")");
    jstr_puts(run, out, is_dict ? "{" : is_list ? "[" : "(", container.is_data);
    for (size_t i = 0; i < items.size; i++) {
        struct value item = *jv_at(items, i);
        bool is_last = i + 1 == items.size;
        struct place inner = {place.column + 1, is_last ? place.n_closers + closer.size : 1};
        if (is_dict) {
            struct value key = jv_repr(run, *jv_at(item, 0), REPR_SORTED);
            jstr_puts(run, &key, ": ", container.is_data);
            jstr_append(run, out, key);
            inner.column += length_of(run, key);
            item = *jv_at(item, 1);
        }
        print_pretty(run, out, item, inner);
        if (!is_last) {
            jstr_puts(run, out, ",", container.is_data);
            break_line(run, out, place.column + 1);
        }
    }
    jstr_add(run, out, jstr_text(closer), closer.size, container.is_data);
}

static void print_pretty(struct run *run, struct value *out, struct value value,
                         struct place place) {
    bool is_string = value.kind == KIND_STRING && !jstr_is_markup(value);
    bool is_container =
        value.kind == KIND_LIST || value.kind == KIND_TUPLE || value.kind == KIND_DICT;
    jinja_enter(run);
    if (!(is_string || is_container) || value.size == 0 || fits(run, value, place))
        jstr_append(run, out, jv_repr(run, value, REPR_SORTED));
    else if (is_string)
        print_long_string(run, out, value, place);
    else
        print_long_container(run, out, value, place);
    jinja_leave(run);
}

BUILTIN(filter_pprint) {
    struct value out = jv_empty(KIND_STRING);
    print_pretty(run, &out, call->self, (struct place){0, 0});
    return out;
}

const struct builtin jinja_layout_filters[] = {
    {"center", filter_center, "width?"},
    {"indent", filter_indent, "width? first? blank?"},
    {"pprint", filter_pprint, ""},
    {"truncate", filter_truncate, "length? killwords? end? leeway?"},
    {"wordwrap", filter_wordwrap, "width? break_long_words? wrapstring? break_on_hyphens?"},
    {0},
};
