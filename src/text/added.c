#include "text/added.h"

#include "base/utf8.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>

isotile_status added_insert(struct added_set *set, struct added_token token, const char *text,
                            size_t n_bytes, size_t n_lead, isotile_error *err) {
    if (!ARRAY_RESERVE(set->entries, set->capacity, set->n_entries + 1))
        return error_no_memory(err);
    char *copy = arena_copy(&set->texts, text, n_bytes);
    if (!copy)
        return error_no_memory(err);
    set->entries[set->n_entries++] = (struct added_entry){token, copy, n_bytes, n_lead};
    set->may_begin[(uint8_t)text[0]] = true;
    return ISOTILE_OK;
}

static int compare_entries(const void *first, const void *second) {
    const struct added_entry *a = first, *b = second;
    int order = memcmp(a->text, b->text, min_size(a->n_bytes, b->n_bytes));
    if (order)
        return order;
    if (a->n_bytes != b->n_bytes)
        return a->n_bytes < b->n_bytes ? -1 : 1;
    return a->token.id - b->token.id;
}

void added_finish(struct added_set *set) {
    if (set->n_entries)
        qsort(set->entries, set->n_entries, sizeof *set->entries, compare_entries);
}

/* Among entries that agree before `depth`, the first whose byte there is at least `byte`. */
static size_t first_from(const struct added_set *set, size_t low, size_t high, size_t depth,
                         unsigned byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct added_entry *entry = &set->entries[middle];
        if (entry->n_bytes <= depth || (uint8_t)entry->text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

enum verdict {
    ACCEPT,
    PASS_OVER, /* the spelling is ordinary text, and no other token is sought within it */
    IGNORE     /* it straddles the edge of data, and must not hide a token that lies outside */
};

static enum verdict judge_control(const struct added_scan *scan, const struct added_entry *entry) {
    if (!entry->token.is_control)
        return ACCEPT;
    if (!scan->parse_control)
        return PASS_OVER;
    size_t n_data = 0;
    for (size_t i = entry->n_lead; scan->whole.is_data && i < entry->n_bytes; i++)
        n_data += scan->whole.is_data[scan->at + i] != 0;
    return !n_data ? ACCEPT : n_data == entry->n_bytes - entry->n_lead ? PASS_OVER : IGNORE;
}

/* The sorted entries serve as a trie: each byte of the text narrows the range. */
static const struct added_entry *longest_here(const struct added_scan *scan) {
    const struct added_set *set = scan->set;
    const struct added_entry *longest = NULL;
    size_t low = 0, high = set->n_entries;
    for (size_t depth = 0; low < high && scan->at + depth < scan->whole.n_bytes; depth++) {
        unsigned byte = (uint8_t)scan->whole.text[scan->at + depth];
        low = first_from(set, low, high, depth, byte);
        high = first_from(set, low, high, depth, byte + 1);
        if (low < high && set->entries[low].n_bytes == depth + 1 &&
            judge_control(scan, &set->entries[low]) != IGNORE)
            longest = &set->entries[low];
    }
    return longest;
}

static bool touches_word(struct fragment whole, size_t start, size_t end) {
    int32_t after = ' ';
    if (end < whole.n_bytes)
        utf8_decode(whole.text + end, whole.n_bytes - end, &after);
    return unicode_is_word(after) || (start && unicode_is_word(unicode_before(whole.text, start)));
}

int32_t added_next(struct added_scan *scan, struct fragment *before) {
    struct fragment whole = scan->whole;
    while (scan->set->n_entries && scan->at < whole.n_bytes) {
        const struct added_entry *entry =
            scan->set->may_begin[(uint8_t)whole.text[scan->at]] ? longest_here(scan) : NULL;
        if (!entry) {
            scan->at++;
            continue;
        }
        size_t start = scan->at, end = start + entry->n_bytes;
        bool is_accepted = judge_control(scan, entry) == ACCEPT &&
                           !(entry->token.single_word && touches_word(whole, start, end));
        /* As in the `tokenizers` library, the search goes on within any swallowed space. */
        scan->at = end;
        if (!is_accepted)
            continue;
        if (entry->token.lstrip)
            start = unicode_skip_spaces_back(whole.text, start, scan->done);
        if (entry->token.rstrip)
            end = scan->space_end =
                unicode_skip_spaces(whole.text, max_size(end, scan->space_end), whole.n_bytes);
        *before = fragment_slice(whole, scan->done, max_size(start, scan->done));
        scan->done = end;
        return entry->token.id;
    }
    *before = fragment_slice(whole, scan->done, whole.n_bytes);
    return NO_TOKEN;
}

void added_hash(const struct added_set *set, struct hasher *hasher) {
    hasher_add_u64(hasher, set->n_entries);
    for (size_t i = 0; i < set->n_entries; i++) {
        struct added_token token = set->entries[i].token;
        int32_t options[] = {token.id, token.is_control, token.single_word, token.lstrip,
                             token.rstrip};
        hasher_add_field(hasher, options, sizeof options);
        hasher_add_field(hasher, set->entries[i].text, set->entries[i].n_bytes);
    }
}

void added_free(struct added_set *set) {
    free(set->entries);
    arena_free(&set->texts);
}
