/* The KV cache is [pages][tokens][heads * size] here, with a last page that takes the padding rows
 * and those that are not stored.
 *
 * Each row attends as a sequence of its own, in prefill too. A captured call's lengths are frozen,
 * so a row's length is its position rounded up to a power of two, and a mask on the device hides
 * the rest. A tile is run once for each length among its rows. */
#include "backends/ascend/lower.h"
#include "ops/attention.h"

#include <string.h>

enum {
    SHORTEST_LENGTH = 128
};

static view cache_view(const struct tensor *cache) {
    return view_at(cache->data, ACL_FLOAT16,
                   DIMS(cache->shape[0], KV_PAGE_TOKENS, cache->stride[0] / KV_PAGE_TOKENS));
}

void lower_kv_append(struct script *script, const struct op *op) {
    size_t n_rows = op->in[KV_ROWS].shape[0], n_padded = round_up(n_rows, ROW_TILE);
    size_t n_slots = op->in[KV_KEYS].shape[0] * KV_PAGE_TOKENS;
    int64_t *content;
    view slots =
        script_stage_once(script, (struct stage_key){op->in[KV_PAGE_STARTS].data, STAGED_SLOTS},
                          ACL_INT64, DIMS(n_padded), &content);
    for (size_t row = 0; content && row < n_padded; row++) {
        size_t position = row < n_rows ? tensor_index(&op->in[KV_POSITIONS], row) : 0;
        content[row] =
            row < n_rows && kv_is_stored(op, row)
                ? (int64_t)kv_row_pages(op, row)[position / KV_PAGE_TOKENS] * KV_PAGE_TOKENS +
                      (int64_t)(position % KV_PAGE_TOKENS)
                : (int64_t)(n_slots - 1 - (n_padded - 1 - row) % KV_PAGE_TOKENS);
    }
    for (size_t i = 0; i < 2; i++) {
        view rows = script_as(script, script_rows(script, &op->in[i ? KV_VALUE_ROWS : KV_ROWS]),
                              ACL_FLOAT16);
        view cache = view_reshaped(cache_view(&op->in[i ? KV_VALUES : KV_KEYS]),
                                   DIMS(n_slots, rows.shape[1]));
        CALL(script, InplaceIndexCopy, cache, slots, rows);
    }
}

/* The rows of one tile that have one length. */
struct group {
    const struct op *op;
    size_t first_row, length;
};

size_t lower_attention_length(size_t end) {
    size_t length = SHORTEST_LENGTH;
    while (length < end)
        length *= 2;
    return length;
}

/* 0 for a padding row. */
static size_t length_of(const struct op *op, size_t row) {
    return row < op->in[KV_ROWS].shape[0] ? lower_attention_length(attention_row_span(op, row).end)
                                          : 0;
}

static bool is_member(const struct group *group, size_t i) {
    return length_of(group->op, group->first_row + i) == group->length;
}

/* All layers share what is staged, as far as they have the same window and look the same way. */
static struct stage_key key_of(const struct group *group, uint32_t purpose, uint32_t window) {
    return (struct stage_key){group->op->in[KV_PAGE_STARTS].data,
                              purpose,
                              {(uint32_t)group->first_row, (uint32_t)group->length, window,
                               group->op->params.is_two_way}};
}

/* A table is padded with the row's own first page. Another's might hold an infinity, which a
 * kernel that multiplies masked values by zero would spread. */
static view stage_pages(struct script *script, const struct group *group) {
    size_t n_pages = group->length / KV_PAGE_TOKENS;
    int32_t *content;
    view pages = script_stage_once(script, key_of(group, STAGED_PAGES, group->op->params.window),
                                   ACL_INT32, DIMS(ROW_TILE, n_pages), &content);
    for (size_t i = 0; content && i < ROW_TILE; i++, content += n_pages) {
        if (!is_member(group, i))
            continue;
        size_t row = group->first_row + i;
        struct attention_span span = attention_row_span(group->op, row);
        size_t first = span.first / KV_PAGE_TOKENS, end = div_up(span.end, KV_PAGE_TOKENS);
        for (size_t page = 0; page < n_pages; page++)
            content[page] =
                kv_row_pages(group->op, row)[page >= first && page < end ? page : first];
    }
    return pages;
}

static view stage_mask(struct script *script, const struct group *group) {
    bool *content;
    view mask = script_stage_once(script, key_of(group, STAGED_MASK, group->op->params.window),
                                  ACL_BOOL, DIMS(ROW_TILE, 1, 1, group->length), &content);
    for (size_t i = 0; content && i < ROW_TILE; i++, content += group->length) {
        struct attention_span seen = is_member(group, i)
                                         ? attention_row_span(group->op, group->first_row + i)
                                         : (struct attention_span){0};
        memset(content, true, seen.first);
        memset(content + seen.end, true, group->length - seen.end);
    }
    return mask;
}

static view stage_members(struct script *script, const struct group *group) {
    bool *content;
    view members = script_stage_once(script, key_of(group, STAGED_ROWS, 0), ACL_BOOL,
                                     DIMS(ROW_TILE, 1, 1), &content);
    for (size_t i = 0; content && i < ROW_TILE; i++)
        content[i] = is_member(group, i);
    return members;
}

static void attend(struct script *script, const struct group *group, view queries, view result) {
    const struct op *op = group->op;
    const struct tensor *keys = &op->in[KV_KEYS];
    view mask = stage_mask(script, group), pages = stage_pages(script, group);
    CALL(script, FusedInferAttentionScoreV2, queries, arg_list(cache_view(keys)),
         arg_list(cache_view(&op->in[KV_VALUES])), mask, arg_array(ROW_TILE, group->length), pages,
         arg_integer(queries.shape[2] / keys->shape[2]), arg_real(op->params.scale),
         arg_integer(keys->shape[1]), arg_integer(KV_PAGE_TOKENS), result);
}

void lower_attention(struct script *script, const struct op *op) {
    view queries = script_as(script, script_rows(script, &op->in[KV_ROWS]), ACL_FLOAT16);
    size_t n_rows = queries.shape[0], width = queries.shape[1];
    view results = script_scratch(script, ACL_FLOAT16, DIMS(n_rows, 1, width));
    view further = script_scratch(script, ACL_FLOAT16, DIMS(ROW_TILE, 1, width));
    queries = view_reshaped(queries, DIMS(n_rows, 1, width));
    for (size_t first = 0; first < n_rows; first += ROW_TILE) {
        size_t lengths = 0; /* they are powers of two */
        for (size_t row = first; row < first + ROW_TILE; row++)
            lengths |= length_of(op, row);
        view result = view_tile(results, first);
        for (size_t left = lengths; left; left &= left - 1) {
            struct group group = {op, first, left & ~(left - 1)};
            attend(script, &group, view_tile(queries, first), left == lengths ? result : further);
            if (left != lengths)
                CALL(script, SWhere, stage_members(script, &group), further, result, result);
        }
    }
    script_convert(script, view_reshaped(results, DIMS(n_rows, width)),
                   script_rows(script, &op->out[0]));
}
