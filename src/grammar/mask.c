#include "grammar/mask.h"

#include "grammar/likeness.h"

#include <string.h>

enum {
    PROBE_WORK = 1 << 18, /* about that of looking at every token, which a probe is to save */
    SHORT_PROBE = 8,
    LIKENESS_WANTED = 12, /* characters; few tokens have more */
    WIDE_SHARE = 16       /* a wide walk passes a node for at least one token in this many */
};

/* ---- How much plain text can follow ---- */

struct probe {
    struct automaton *automaton;
    size_t work_limit;
};

static bool is_cut_short(const struct probe *probe) {
    return probe->automaton->work > probe->work_limit;
}

static size_t plain_length(const struct probe *probe, uint32_t state, size_t most);

/* As plain_length, for the texts whose first character is of this run, from its byte `at`. */
static size_t length_through(const struct probe *probe, uint32_t state, const struct class_run *run,
                             size_t at, size_t most) {
    if (at == run->n_bytes)
        return 1 + plain_length(probe, state, most - 1);
    uint32_t previous = STATE_UNKNOWN;
    for (size_t word = 0; word < COUNT_OF(run->classes[at].bits); word++) {
        for (uint64_t bits = run->classes[at].bits[word]; bits && most > 0; bits &= bits - 1) {
            uint32_t next =
                automaton_step(probe->automaton, state, 64 * word + (size_t)__builtin_ctzll(bits));
            probe->automaton->work++;
            if (next != previous)
                most = next == STATE_DEAD ? 0 : length_through(probe, next, run, at + 1, most);
            previous = next;
        }
    }
    return most;
}

static bool takes_all_ascii(const struct automaton *automaton, uint32_t state) {
    const struct program *program = automaton->program;
    const uint32_t *row = automaton->rows + state * program->n_classes;
    for (size_t i = 0; i < program->n_classes; i++)
        if (row[i] == STATE_DEAD && byte_set_has(&program->plain->classes[0], i))
            return false;
    return true;
}

/* A length, up to `most`, such that every plain text of that length can follow the state. It is the
 * greatest one unless the probe is cut short. */
static size_t plain_length(const struct probe *probe, uint32_t state, size_t most) {
    struct automaton *automaton = probe->automaton;
    struct state_info known = automaton->infos[state];
    if (known.n_plain >= most || known.is_plain_exact || is_cut_short(probe))
        return min_size(known.n_plain, most);
    size_t length = takes_all_ascii(automaton, state) ? most : 0;
    for (size_t i = 0; i < automaton->program->n_plain && length > 0; i++)
        length = length_through(probe, state, &automaton->program->plain[i], 0, length);
    struct state_info *info = &automaton->infos[state];
    info->n_plain = (uint8_t)max_size(info->n_plain, length);
    info->is_plain_exact = length < most && !is_cut_short(probe);
    return min_size(info->n_plain, most);
}

static bool is_too_long(const struct probe *probe, uint32_t state, size_t length);

static bool is_too_long_through(const struct probe *probe, uint32_t state,
                                const struct class_run *run, size_t at, size_t length) {
    if (at == run->n_bytes)
        return is_too_long(probe, state, length - 1);
    uint32_t previous = STATE_DEAD;
    for (size_t word = 0; word < COUNT_OF(run->classes[at].bits); word++) {
        for (uint64_t bits = run->classes[at].bits[word]; bits; bits &= bits - 1) {
            uint32_t next =
                automaton_step(probe->automaton, state, 64 * word + (size_t)__builtin_ctzll(bits));
            probe->automaton->work++;
            if (next == STATE_DEAD || next == previous)
                continue;
            if (length == 1 || !is_too_long_through(probe, next, run, at + 1, length))
                return false;
            previous = next;
        }
    }
    return true;
}

/* Whether it is sure that no plain text can follow the state up to the first byte of this many
 * characters, as near the end of a string of limited length. */
static bool is_too_long(const struct probe *probe, uint32_t state, size_t length) {
    struct automaton *automaton = probe->automaton;
    size_t known = automaton->infos[state].n_too_long;
    if (known > 0 && known <= length)
        return true;
    for (size_t i = 0; i < automaton->program->n_plain; i++)
        if (is_cut_short(probe) ||
            !is_too_long_through(probe, state, &automaton->program->plain[i], 0, length))
            return false;
    if (!is_cut_short(probe))
        automaton->infos[state].n_too_long = (uint8_t)length;
    return !is_cut_short(probe);
}

/* ---- The short plain tokens ---- */

/* The earlier mask that raises `*n_settled` the most, or NULL. */
static const uint32_t *find_alike(const struct mask_job *job, const struct probe *probe,
                                  uint32_t state, size_t *n_settled) {
    const uint32_t *best = NULL;
    for (size_t i = 0; i < job->n_earlier && *n_settled < LIKENESS_WANTED; i++) {
        const struct state_mask *earlier = &job->earlier[i];
        if (!earlier->is_wide || job->automaton->infos[earlier->state].reads_tokens)
            continue;
        size_t length = likeness_length(job->automaton, state, earlier->state, LIKENESS_WANTED,
                                        probe->work_limit);
        if (length > *n_settled) {
            *n_settled = length;
            best = earlier->words;
        }
    }
    return best;
}

/* Begins the mask with the plain tokens that need no walk, and returns up to which length it has
 * settled those. */
static size_t settle_plain(const struct mask_job *job, struct state_mask *mask) {
    const struct trie *trie = job->trie;
    struct probe probe = {job->automaton,
                          min_size(job->automaton->work + PROBE_WORK, job->work_limit)};
    /* The short probe leaves something to go by if the long one is cut short. */
    size_t length = plain_length(&probe, mask->state, SHORT_PROBE);
    if (length == SHORT_PROBE)
        length = plain_length(&probe, mask->state, TRIE_MOST_PLAIN);
    bool is_capped = length < TRIE_MOST_PLAIN && is_too_long(&probe, mask->state, length + 1);
    const uint32_t *alike = is_capped ? NULL : find_alike(job, &probe, mask->state, &length);
    const uint32_t *plain = trie->plain_masks + length * trie->n_words;
    if (alike)
        for (size_t word = 0, n_words = trie->n_words; word < n_words; word++)
            mask->words[word] = alike[word] & plain[word];
    else
        memcpy(mask->words, plain, trie->n_words * sizeof *plain);
    mask->is_wide = alike != NULL;
    return is_capped ? TRIE_LONG_PLAIN : length;
}

/* ---- The other tokens ---- */

/* Leaves out the nodes whose n_plain is within `n_settled`. */
static bool walk(const struct mask_job *job, size_t n_settled, struct state_mask *result) {
    struct automaton *automaton = job->automaton;
    struct mask_level *levels = job->levels;
    uint32_t *mask = result->words;
    const uint8_t *class_of = automaton->program->class_of;
    const struct trie_node *nodes = job->trie->nodes, *first = nodes + nodes->first_child;
    const uint32_t *rows = automaton->rows;
    size_t n_classes = automaton->program->n_classes, depth = 0, n_seen = 0;
    struct mask_level level = {first, first + nodes->n_children, result->state};
    for (;;) {
        while (level.next == level.end && depth > 0)
            level = levels[--depth];
        if (level.next == level.end)
            break;
        const struct trie_node *node = level.next++;
        n_seen++;
        if (node->n_plain <= n_settled) {
            level.next = level.end;
            continue;
        }
        uint32_t next = rows[level.state * n_classes + class_of[node->byte]];
        if (next == STATE_UNKNOWN) {
            next = automaton_explore(automaton, level.state, class_of[node->byte]);
            if (automaton->work > job->work_limit)
                return false;
            rows = automaton->rows;
        }
        if (next == STATE_DEAD)
            continue;
        mask_add(mask, node->token);
        if (node->n_children == 0)
            continue;
        levels[depth++] = level;
        first = nodes + node->first_child;
        level = (struct mask_level){first, first + node->n_children, next};
    }
    automaton->work += n_seen;
    result->is_wide |= n_settled < LIKENESS_WANTED && n_seen > job->trie->no_token / WIDE_SHARE;
    return true;
}

static void add_named_tokens(const struct automaton *automaton, const struct trie *trie,
                             uint32_t state, uint32_t *mask) {
    size_t n_items;
    const struct earley_item *items = automaton_items(automaton, state, &n_items);
    for (size_t i = 0; i < n_items; i++) {
        const struct instruction *reader = &automaton->program->code[items[i].pc];
        if (reader->opcode != OPCODE_TOKEN)
            continue;
        bool is_allowed = !reader->high || mask_has(mask, reader->low);
        for (size_t word = 0; reader->high && word < trie->n_words; word++)
            mask[word] |= trie->usable[word];
        (is_allowed ? mask_add : mask_remove)(mask, reader->low);
    }
}

bool mask_compute(const struct mask_job *job, struct state_mask *mask) {
    const struct trie *trie = job->trie;
    size_t n_settled = settle_plain(job, mask);
    if (job->automaton->work > job->work_limit || !walk(job, n_settled, mask))
        return false;
    mask_remove(mask->words, trie->no_token);
    for (size_t i = 0; i < trie->n_twins; i++)
        if (mask_has(mask->words, trie->twins[i].first))
            mask_add(mask->words, trie->twins[i].second);
    if (job->automaton->infos[mask->state].reads_tokens)
        add_named_tokens(job->automaton, trie, mask->state, mask->words);
    return true;
}
