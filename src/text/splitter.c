#include "text/splitter.h"

#include "text/byte_level.h"

#include <string.h>

static isotile_status run_from(struct splitting *splitting, size_t index, struct fragment piece);

/* Whether two stretches in a row stay one piece: [behaviour][first matches][second matches]. */
static const bool stay_together[][2][2] = {
    [SPLIT_MERGED_WITH_PREVIOUS][false][true] = true,
    [SPLIT_MERGED_WITH_NEXT][true][false] = true,
    [SPLIT_CONTIGUOUS] = {{true, false}, {false, true}},
};

/* A pattern step at work. The piece [start, end) waits to see whether the next stretch joins it. */
struct cutting {
    struct splitting *splitting;
    size_t index;
    struct fragment whole;
    size_t start, end;
    bool last_matched;
};

static isotile_status release_piece(struct cutting *cutting) {
    struct fragment piece = fragment_slice(cutting->whole, cutting->start, cutting->end);
    cutting->start = cutting->end;
    return run_from(cutting->splitting, cutting->index + 1, piece);
}

static isotile_status add_stretch(struct cutting *cutting, size_t end, bool is_match) {
    const struct splitter_step *step = &cutting->splitting->splitter->steps[cutting->index];
    is_match ^= step->invert;
    if (!stay_together[step->behaviour][cutting->last_matched][is_match])
        TRY(release_piece(cutting));
    cutting->end = end;
    cutting->last_matched = is_match;
    if (is_match && step->behaviour == SPLIT_REMOVED)
        cutting->start = end;
    return ISOTILE_OK;
}

static isotile_status cut_at_pattern(struct splitting *splitting, size_t index,
                                     struct fragment whole) {
    struct cutting cutting = {.splitting = splitting, .index = index, .whole = whole};
    struct search search = search_begin(splitting->splitter->steps[index].pattern,
                                        splitting->matcher, whole.text, whole.n_bytes);
    while (search_next(&search)) {
        if (search.start > cutting.end)
            TRY(add_stretch(&cutting, search.start, false));
        TRY(add_stretch(&cutting, search.end, true));
    }
    TRY(search_status(&search, splitting->err));
    if (whole.n_bytes > cutting.end)
        TRY(add_stretch(&cutting, whole.n_bytes, false));
    return release_piece(&cutting);
}

static void mark_spaces(const struct splitter_step *step, struct fragment piece, struct buf *out) {
    size_t n_mark = strlen(step->mark);
    bool begins_marked = piece.text[0] == ' ' ||
                         (piece.n_bytes >= n_mark && !memcmp(piece.text, step->mark, n_mark));
    if (!begins_marked &&
        (step->prefix == PREFIX_ALWAYS || (step->prefix == PREFIX_FIRST && piece.at_start)))
        buf_append(out, step->mark, n_mark);
    const char *at = piece.text, *end = at + piece.n_bytes;
    for (const char *space; (space = memchr(at, ' ', (size_t)(end - at))); at = space + 1) {
        buf_append(out, at, (size_t)(space - at));
        buf_append(out, step->mark, n_mark);
    }
    buf_append(out, at, (size_t)(end - at));
}

static isotile_status run_from(struct splitting *splitting, size_t index, struct fragment piece) {
    if (!piece.n_bytes)
        return ISOTILE_OK;
    for (; index < splitting->splitter->n_steps; index++) {
        const struct splitter_step *step = &splitting->splitter->steps[index];
        if (step->kind == SPLIT_PATTERN)
            return cut_at_pattern(splitting, index, piece);
        struct buf *out = &splitting->rewritten[index];
        buf_truncate(out, 0);
        if (step->kind == SPLIT_BYTE_LEVEL)
            byte_level_encode(piece.text, piece.n_bytes, out);
        else
            mark_spaces(step, piece, out);
        if (out->failed)
            return error_no_memory(splitting->err);
        if (out->size > splitting->room_bytes)
            return fragment_overgrown("pre-tokenizer", splitting->err);
        splitting->room_bytes -= out->size;
        piece.text = out->data;
        piece.n_bytes = out->size;
    }
    return splitting->take_word(splitting->user, piece.text, piece.n_bytes)
               ? ISOTILE_OK
               : error_no_memory(splitting->err);
}

isotile_status splitting_run(struct splitting *splitting, struct fragment fragment) {
    fragment.is_data = NULL; /* the marks have no say in how text is cut */
    splitting->room_bytes = fragment_most_bytes(fragment);
    return run_from(splitting, 0, fragment);
}

void splitting_free(struct splitting *splitting) {
    for (size_t i = 0; i < splitting->splitter->n_steps; i++)
        buf_free(&splitting->rewritten[i]);
}

isotile_status splitter_add(struct splitter *splitter, struct splitter_step step,
                            isotile_error *err) {
    if (splitter->n_steps == SPLITTER_MAX_STEPS) {
        pattern_destroy(step.pattern);
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "the pre-tokenizer has more than %d steps",
                         SPLITTER_MAX_STEPS);
    }
    splitter->steps[splitter->n_steps++] = step;
    return ISOTILE_OK;
}

isotile_status splitter_add_pattern(struct splitter *splitter, const char *expression,
                                    enum split_behaviour behaviour, isotile_error *err) {
    struct splitter_step step = {.kind = SPLIT_PATTERN, .behaviour = behaviour};
    TRY(pattern_compile(expression, strlen(expression), false, &step.pattern, err));
    return splitter_add(splitter, step, err);
}

void splitter_hash(const struct splitter *splitter, struct hasher *hasher) {
    hasher_add_u64(hasher, splitter->n_steps);
    for (size_t i = 0; i < splitter->n_steps; i++) {
        const struct splitter_step *step = &splitter->steps[i];
        uint32_t options[] = {step->kind, step->behaviour, step->invert, step->prefix};
        hasher_add_field(hasher, options, sizeof options);
        hasher_add_field(hasher, step->mark, strlen(step->mark));
        pattern_hash(step->pattern, hasher);
    }
}

void splitter_free(struct splitter *splitter) {
    for (size_t i = 0; i < splitter->n_steps; i++)
        pattern_destroy(splitter->steps[i].pattern);
}
