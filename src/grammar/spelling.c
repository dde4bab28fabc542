#include "grammar/spelling.h"

#include "base/utf8.h"

#include <stdio.h>
#include <string.h>

/* ---- UTF-8 ---- */

static void add_blocks(struct draft *draft, utf8_block_list *blocks, uint32_t first,
                       uint32_t last) {
    static const uint32_t last_of_length[] = {0x7f, 0x7ff, 0xffff};
    uint32_t cut = last; /* the last character of the first half, if there must be two */
    for (size_t i = 0; i < COUNT_OF(last_of_length) && cut == last; i++)
        if (first <= last_of_length[i] && last_of_length[i] < last)
            cut = last_of_length[i];
    for (uint32_t tail = 0x3f; tail <= 0x3ffff && cut == last && first > 0x7f;
         tail = tail << 6 | 0x3f) {
        if ((first & ~tail) == (last & ~tail))
            continue;
        if (first & tail)
            cut = first | tail;
        else if (~last & tail)
            cut = (last & ~tail) - 1;
    }
    if (cut != last) {
        add_blocks(draft, blocks, first, cut);
        add_blocks(draft, blocks, cut + 1, last);
        return;
    }
    struct utf8_block block;
    utf8_encode((int32_t)first, (char *)block.first);
    block.n_bytes = utf8_encode((int32_t)last, (char *)block.last);
    LIST_PUSH(draft, *blocks, block);
}

utf8_block_list spell_utf8_blocks(struct draft *draft, struct charset set) {
    utf8_block_list blocks = {0};
    for (size_t i = 0; i < set.n_ranges; i++)
        add_blocks(draft, &blocks, set.ranges[i].first, set.ranges[i].last);
    return blocks;
}

static void add_byte_range(struct byte_set *set, size_t first, size_t last) {
    for (size_t byte = first; byte <= last; byte++)
        byte_set_add(set, byte);
}

/* The bytes from `at` on, of blocks that agree before that. Those that begin alike share a branch,
 * and the last bytes share a set, so a large set of characters leaves few ways open at a time. */
static struct expr *spell_blocks(struct draft *draft, const struct utf8_block *blocks,
                                 size_t n_blocks, size_t at) {
    expr_list branches = {0};
    struct expr *ends = NULL;
    for (size_t i = 0, end = 0; i < n_blocks; i = end) {
        while (end < n_blocks && blocks[end].first[at] == blocks[i].first[at])
            end++;
        bool is_last = blocks[i].n_bytes == at + 1;
        struct expr *byte =
            is_last && ends ? ends : expr_make(draft, (struct expr){EXPR_BYTES, .bytes = {{0}}});
        add_byte_range(&byte->bytes, blocks[i].first[at], blocks[i].last[at]);
        if (!is_last)
            LIST_PUSH(draft, branches,
                      SEQUENCE(draft, byte, spell_blocks(draft, blocks + i, end - i, at + 1)));
        else if (!ends)
            LIST_PUSH(draft, branches, ends = byte);
    }
    return expr_join(draft, EXPR_CHOICE, branches.items, branches.n);
}

/* ---- JSON ---- */

static bool needs_escape(uint32_t c) {
    return c < ' ' || c == '"' || c == '\\';
}

/* What follows the backslash. */
static size_t write_escape(uint32_t c, char out[6]) {
    static const char plain[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = c ? strchr(plain, (int)c) : NULL;
    return (size_t)(found ? snprintf(out, 6, "%c", letters[found - plain])
                          : snprintf(out, 6, "u%04x", (uint8_t)c));
}

struct span spell_json_string(struct draft *draft, struct span text) {
    size_t n_room = 3, n = 0;
    for (size_t i = 0; i < text.n_bytes; i++)
        n_room += needs_escape((uint8_t)text.bytes[i]) ? 6 : 1;
    char *out = draft_array(draft, n_room, 1);
    out[n++] = '"';
    for (size_t i = 0; i < text.n_bytes; i++) {
        bool is_escaped = needs_escape((uint8_t)text.bytes[i]);
        out[n++] = (char)(is_escaped ? '\\' : text.bytes[i]);
        n += is_escaped ? write_escape((uint8_t)text.bytes[i], out + n) : 0;
    }
    out[n++] = '"';
    return (struct span){out, n};
}

/* Four hexadecimal digits, of which the first ones are from these ranges. */
static struct expr *hex_digits(struct draft *draft, const char *first, const char *second,
                               const char *third) {
    const char *pairs[] = {first, second, third, NULL};
    struct expr *digits[4];
    for (size_t i = 0; i < 4; i++)
        digits[i] = expr_ascii(draft, pairs[i] ? pairs[i] : "09afAF");
    return expr_join(draft, EXPR_SEQUENCE, digits, 4);
}

/* A surrogate stands only in a pair. */
static struct expr *escapes_beyond_ascii(struct draft *draft) {
    return CHOICE(
        draft, hex_digits(draft, "00", "00", "89afAF"), hex_digits(draft, "00", "19afAF", NULL),
        hex_digits(draft, "19acefACEF", NULL, NULL), hex_digits(draft, "ddDD", "07", NULL),
        SEQUENCE(draft, hex_digits(draft, "ddDD", "89abAB", NULL), expr_text(draft, "\\u"),
                 hex_digits(draft, "ddDD", "cfCF", NULL)));
}

/* Returns NULL if there are none. */
static struct expr *spell_escapes(struct draft *draft, struct charset set) {
    bool is_open = charset_has_range(set, 0x80, charset_all.ranges[0].last) &&
                   charset_has_range(set, charset_all.ranges[1].first, LAST_CHARACTER);
    bool is_all = is_open && charset_has_range(set, 0, 0x7f);
    span_list words = {0};
    for (uint32_t c = 0; c <= '\\'; c++) {
        char escape[6];
        size_t n_bytes =
            needs_escape(c) && charset_has_range(set, c, c) ? write_escape(c, escape) : 0;
        if (n_bytes == 1 || (n_bytes > 1 && !is_all))
            LIST_PUSH(draft, words, {draft_copy(draft, escape, n_bytes), n_bytes});
    }
    if (is_all)
        LIST_PUSH(draft, words, {"/", 1});
    if (words.n == 0 && !is_open)
        return NULL;
    struct expr *escapes = expr_words(draft, words);
    if (is_open) {
        struct expr *digits = escapes_beyond_ascii(draft);
        digits = is_all ? CHOICE(draft, digits, hex_digits(draft, "00", "00", "07")) : digits;
        escapes = CHOICE(draft, escapes, SEQUENCE(draft, expr_text(draft, "u"), digits));
    }
    return SEQUENCE(draft, expr_text(draft, "\\"), escapes);
}

/* ---- Both ---- */

static struct expr **known_spelling(struct draft *draft, struct charset set, uint32_t kind) {
    word_list key = {0};
    LIST_PUSH(draft, key, kind);
    for (size_t i = 0; i < set.n_ranges; i++) {
        LIST_PUSH(draft, key, set.ranges[i].first);
        LIST_PUSH(draft, key, set.ranges[i].last);
    }
    return (struct expr **)memo_at(draft, &draft->spellings, key.items, key.n * sizeof *key.items);
}

/* The characters that take several bytes. Many sets differ only in the others, and share this. */
static struct expr *spell_long(struct draft *draft, struct charset set, enum spelling spelling) {
    utf8_block_list blocks = spell_utf8_blocks(draft, set);
    size_t n_short = 0;
    while (n_short < blocks.n && blocks.items[n_short].n_bytes == 1)
        n_short++;
    struct expr *escapes = spelling == SPELLING_JSON ? spell_escapes(draft, set) : NULL;
    if (n_short == blocks.n)
        return escapes ? expr_called_rule(draft, escapes) : NULL;
    struct expr *utf8 = spell_blocks(draft, blocks.items + n_short, blocks.n - n_short, 0);
    if (blocks.n == 1 && !escapes)
        return utf8;
    return expr_called_rule(draft, escapes ? CHOICE(draft, utf8, escapes) : utf8);
}

struct expr *spell_chars(struct draft *draft, struct charset set, enum spelling spelling) {
    struct expr **known = known_spelling(draft, set, spelling);
    if (*known)
        return *known;
    struct expr *ascii = expr_make(draft, (struct expr){EXPR_BYTES, .bytes = {{0}}});
    range_list others = {0};
    for (size_t i = 0; i < set.n_ranges; i++) {
        struct char_range range = set.ranges[i];
        for (; range.first <= min_size(range.last, 0x7f); range.first++) {
            if (spelling == SPELLING_JSON && needs_escape(range.first))
                LIST_PUSH(draft, others, {range.first, range.first});
            else
                byte_set_add(&ascii->bytes, range.first);
        }
        LIST_PUSH(draft, others, range);
    }
    struct charset rest =
        charset_has_range(set, 0, 0x7f) ? set : charset_of(draft, others.items, others.n);
    struct expr **shared = known_spelling(draft, rest, 2 + spelling);
    *shared = *shared ? *shared : spell_long(draft, rest, spelling);
    *known = *shared ? CHOICE(draft, ascii, *shared) : ascii;
    return *known;
}
