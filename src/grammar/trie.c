#include "grammar/trie.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

/* What JSON need not escape and a pattern's dot matches, without DEL, as GBNF grammars have it. */
static const struct char_range plain_ranges[] = {
    {' ', '!'}, {'#', '['}, {']', '~'}, {0x80, 0x2027}, {0x202a, 0xd7ff}, {0xe000, LAST_CHARACTER}};
const struct charset trie_plain_chars = {plain_ranges, COUNT_OF(plain_ranges)};

struct entry {
    uint64_t head; /* the first bytes, which settle most comparisons */
    const char *bytes;
    uint32_t token;
    uint16_t n_bytes;
    uint8_t n_plain;
};

/* The entries that share a node's bytes. */
struct group {
    uint32_t first, end, depth;
};

/* A last character that is cut off counts as one: some plain character begins so. */
static uint8_t count_plain(const char *bytes, size_t n_bytes) {
    size_t n_chars = 0;
    for (size_t at = 0; at < n_bytes; n_chars++) {
        int32_t code;
        at += utf8_decode(bytes + at, n_bytes - at, &code);
        if (code != UTF8_TRUNCATED &&
            (code < 0 || !charset_has_range(trie_plain_chars, (uint32_t)code, (uint32_t)code)))
            return TRIE_NOT_PLAIN;
    }
    return n_chars <= TRIE_MOST_PLAIN ? (uint8_t)n_chars : TRIE_LONG_PLAIN;
}

static int compare_entries(const void *a, const void *b) {
    const struct entry *left = a, *right = b;
    if (left->head != right->head)
        return left->head < right->head ? -1 : 1;
    int order = memcmp(left->bytes, right->bytes, min_size(left->n_bytes, right->n_bytes));
    return order ? order : left->n_bytes - right->n_bytes;
}

static void mark_usable(struct trie *trie) {
    size_t n_bytes, n_ends;
    for (size_t token = 0; token < tokenizer_size(trie->tokenizer); token++) {
        tokenizer_bytes(trie->tokenizer, (int32_t)token, &n_bytes);
        if (n_bytes > 0)
            mask_add(trie->usable, token);
    }
    const int32_t *ends = tokenizer_end_tokens(trie->tokenizer, &n_ends);
    for (size_t i = 0; i < n_ends; i++)
        if ((size_t)ends[i] < trie->no_token)
            mask_remove(trie->usable, (size_t)ends[i]);
}

static struct entry describe(struct trie *trie, uint32_t token) {
    size_t n_bytes;
    const char *bytes = tokenizer_bytes(trie->tokenizer, (int32_t)token, &n_bytes);
    struct entry entry = {0, bytes, token, (uint16_t)n_bytes, count_plain(bytes, n_bytes)};
    for (size_t i = 0; i < sizeof entry.head; i++)
        entry.head = entry.head << 8 | (i < n_bytes ? (uint8_t)bytes[i] : 0);
    for (size_t i = 0; i < n_bytes; i++)
        byte_set_add(&trie->bytes, (uint8_t)bytes[i]);
    if (entry.n_plain <= TRIE_MOST_PLAIN)
        mask_add(trie->plain_masks + entry.n_plain * trie->n_words, token);
    trie->depth = max_size(trie->depth, n_bytes);
    return entry;
}

static size_t count_nodes(const struct entry *entries, size_t n_entries) {
    size_t n_nodes = 1;
    for (size_t i = 0; i < n_entries; i++) {
        size_t n_same = 0, n_most = i ? min_size(entries[i - 1].n_bytes, entries[i].n_bytes) : 0;
        while (n_same < n_most && entries[i - 1].bytes[n_same] == entries[i].bytes[n_same])
            n_same++;
        n_nodes += entries[i].n_bytes - n_same;
    }
    return n_nodes;
}

static void link_nodes(struct trie *trie, const struct entry *entries, struct group *groups) {
    uint32_t n_nodes = 1;
    for (size_t index = 0; index < n_nodes; index++) {
        struct trie_node *node = &trie->nodes[index];
        struct group group = groups[index];
        uint32_t i = group.first;
        node->token = trie->no_token;
        node->first_child = n_nodes;
        for (; i < group.end && entries[i].n_bytes == group.depth; i++) {
            if (i == group.first)
                node->token = entries[i].token;
            else
                trie->twins[trie->n_twins++] = (struct trie_twins){node->token, entries[i].token};
        }
        for (uint32_t end = i; i < group.end; i = end) {
            struct trie_node child = {(uint8_t)entries[i].bytes[group.depth]};
            for (; end < group.end && (uint8_t)entries[end].bytes[group.depth] == child.byte; end++)
                child.n_plain = (uint8_t)max_size(child.n_plain, entries[end].n_plain);
            size_t at = n_nodes++;
            for (; at > node->first_child && trie->nodes[at - 1].n_plain < child.n_plain; at--) {
                groups[at] = groups[at - 1];
                trie->nodes[at] = trie->nodes[at - 1];
            }
            groups[at] = (struct group){i, end, group.depth + 1};
            trie->nodes[at] = child;
            node->n_children++;
        }
    }
}

static bool build(struct trie *trie, struct entry *entries) {
    size_t n_entries = 0;
    mark_usable(trie);
    for (uint32_t token = 0; token < trie->no_token; token++) {
        if (!mask_has(trie->usable, token))
            continue;
        if (!tokenizer_is_control(trie->tokenizer, (int32_t)token))
            entries[n_entries++] = describe(trie, token);
        else if (!token_list_push(&trie->controls, (int32_t)token))
            return false;
    }
    for (size_t i = trie->n_words; i < (TRIE_MOST_PLAIN + 1) * trie->n_words; i++)
        trie->plain_masks[i] |= trie->plain_masks[i - trie->n_words];
    qsort(entries, n_entries, sizeof *entries, compare_entries);
    size_t n_nodes = count_nodes(entries, n_entries);
    struct group *groups = malloc(n_nodes * sizeof *groups);
    trie->nodes = calloc(n_nodes, sizeof *trie->nodes);
    trie->twins = calloc(n_entries + 1, sizeof *trie->twins);
    bool has_memory = groups && trie->nodes && trie->twins;
    if (has_memory) {
        groups[0] = (struct group){0, (uint32_t)n_entries, 0};
        link_nodes(trie, entries, groups);
    }
    free(groups);
    return has_memory;
}

isotile_status trie_create(const struct tokenizer *tokenizer, struct trie **out,
                           isotile_error *err) {
    size_t n_tokens = tokenizer_size(tokenizer), n_words = mask_words(n_tokens + 1);
    struct trie *trie = calloc(1, sizeof *trie);
    if (!trie)
        return error_no_memory(err);
    *trie = (struct trie){tokenizer, n_words, (uint32_t)n_tokens,
                          .plain_masks = calloc((TRIE_MOST_PLAIN + 1) * n_words, sizeof(uint32_t)),
                          .usable = calloc(n_words, sizeof(uint32_t))};
    struct entry *entries = malloc((n_tokens + 1) * sizeof *entries);
    bool is_built = entries && trie->plain_masks && trie->usable && build(trie, entries);
    free(entries);
    if (!is_built) {
        trie_destroy(trie);
        return error_no_memory(err);
    }
    *out = trie;
    return ISOTILE_OK;
}

void trie_destroy(struct trie *trie) {
    if (!trie)
        return;
    free(trie->nodes);
    free(trie->twins);
    free(trie->plain_masks);
    free(trie->usable);
    free(trie->controls.ids);
    free(trie);
}

int32_t trie_find(const struct trie *trie, struct span text) {
    const struct trie_node *node = trie->nodes;
    for (size_t i = 0; i < text.n_bytes; i++) {
        const struct trie_node *end = trie->nodes + node->first_child + node->n_children;
        node = trie->nodes + node->first_child;
        while (node < end && node->byte != (uint8_t)text.bytes[i])
            node++;
        if (node == end)
            return trie_find_control(trie, text);
    }
    return node->token != trie->no_token ? (int32_t)node->token : trie_find_control(trie, text);
}

int32_t trie_find_control(const struct trie *trie, struct span text) {
    for (size_t i = 0; i < trie->controls.n_ids; i++) {
        size_t n_bytes;
        const char *bytes = tokenizer_bytes(trie->tokenizer, trie->controls.ids[i], &n_bytes);
        if (n_bytes == text.n_bytes && memcmp(bytes, text.bytes, n_bytes) == 0)
            return trie->controls.ids[i];
    }
    return -1;
}
