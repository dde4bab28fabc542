/* Checks the arguments of FusedInferAttentionScoreV2, and brings all layouts to BSND. */
#include "opapi/heavy/attention.h"

#include <string.h>

enum {
    MAX_HEAD_SIZE = 1024,
    MAX_BLOCK_SIZE = 512,
    TRIANGLE_SIZE = 2048 /* of the mask that stands for any causal one */
};

enum sparse_mode {
    SPARSE_DEFAULT,
    SPARSE_ALL_MASK,
    SPARSE_CAUSAL_FROM_START,
    SPARSE_CAUSAL_FROM_END,
    SPARSE_BAND
};

enum order {
    BSH,
    BSND,
    BNSD
};

static const struct layout {
    const char *name;
    enum order in, out;
} layouts[] = {
    {"BSH", BSH, BSH}, {"BSND", BSND, BSND}, {"BNSD", BNSD, BNSD}, {"BNSD_BSND", BNSD, BSND}};

static const struct layout *plan_layout(struct plan *plan, const char *name) {
    if (!plan_host_pointer(plan, "inputLayout", name))
        return layouts;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (strcmp(name, layouts[i].name) == 0)
            return &layouts[i];
    plan_fail(plan, "parameter",
              "inputLayout \"%.20s\" is not emulated; use BSH, BSND, BNSD or BNSD_BSND", name);
    return layouts;
}

static struct view plan_only_tensor(struct plan *plan, const char *name, const aclTensorList *list,
                                    type_set types) {
    struct view_list tensors = plan_inputs(plan, name, list, types);
    return PLAN_CHECK(plan, tensors.n == 1, "parameter",
                      "%s is a list of %zu tensors, but only a list of one is emulated", name,
                      tensors.n)
               ? tensors.views[0]
               : (struct view){0};
}

static bool plan_heads(struct plan *plan, const char *name, struct view *view, enum order order,
                       int64_t n_heads) {
    int rank = order == BSH ? 3 : 4;
    if (!plan_rank(plan, name, view, rank, rank))
        return false;
    int64_t length = view->shape[order == BNSD ? 1 : 2];
    int64_t size = order == BSH ? length / n_heads : view->shape[3];
    if (!PLAN_CHECK(plan,
                    (order == BSH ? length % n_heads == 0 : length == n_heads) && size > 0 &&
                        size <= MAX_HEAD_SIZE,
                    "shape",
                    "%s has shape %s, but must hold %" PRId64 " heads of a size from 1 to %d", name,
                    VIEW_TEXT(view), n_heads, MAX_HEAD_SIZE))
        return false;
    if (order == BSH) {
        view->shape[2] = size;
        view_insert_axis(view, 2, n_heads, size * view->strides[2]);
    } else if (order == BNSD) {
        view_move_axis(view, 1, 2);
    }
    return true;
}

static void plan_operands(struct plan *plan, struct attention_job *job, const struct layout *layout,
                          int64_t n_heads, int64_t n_kv_heads) {
    struct view *query = &job->inputs[ATTENTION_QUERY], *key = &job->inputs[ATTENTION_KEY];
    struct view *value = &job->inputs[ATTENTION_VALUE], *out = &job->out;
    if (!PLAN_CHECK(plan, n_heads > 0 && n_kv_heads > 0 && n_heads % n_kv_heads == 0, "parameter",
                    "numHeads is %" PRId64
                    ", but must be a positive multiple of numKeyValueHeads, %" PRId64,
                    n_heads, n_kv_heads))
        return;
    /* Blocks have their own two layouts, which their rank tells apart. */
    bool is_paged = job->inputs[ATTENTION_TABLE].is_given;
    enum order kv_order = !is_paged ? layout->in : key->rank == 3 ? BSH : BNSD;
    plan_heads(plan, "query", query, layout->in, n_heads);
    plan_heads(plan, "key", key, kv_order, n_kv_heads);
    plan_heads(plan, "value", value, kv_order, n_kv_heads);
    if (!plan_heads(plan, "attentionOut", out, layout->out, n_heads))
        return;
    const int64_t *q = query->shape, *k = key->shape, *v = value->shape;
    plan_shape(plan, "key, as BSND,", key, 4,
               (int64_t[]){is_paged ? k[0] : q[0], k[1], k[2], q[3]});
    plan_shape(plan, "value, as BSND,", value, 4, (int64_t[]){k[0], k[1], k[2], v[3]});
    plan_shape(plan, "attentionOut, as BSND,", out, 4, (int64_t[]){q[0], q[1], q[2], v[3]});
    if (job->lse.is_given)
        plan_shape(plan, "softmaxLse", &job->lse, 4, (int64_t[]){q[0], q[2], q[1], 1});
    job->n_keys = k[1];
}

static void plan_paging(struct plan *plan, struct attention_job *job, int64_t block_size) {
    const struct view *table = &job->inputs[ATTENTION_TABLE];
    const int64_t *q = job->inputs[ATTENTION_QUERY].shape;
    int unit = q[1] > 1 ? 128 : 16;
    if (!table->is_given || !plan_rank(plan, "blockTable", table, 2, 2) ||
        !plan_shape(plan, "blockTable", table, 2, (int64_t[]){q[0], table->shape[1]}) ||
        !PLAN_CHECK(plan, block_size > 0 && block_size <= MAX_BLOCK_SIZE && block_size % unit == 0,
                    "parameter",
                    "blockSize is %" PRId64 ", but with %s it must be a multiple of %d up to %d",
                    block_size, q[1] > 1 ? "several queries" : "one query", unit, MAX_BLOCK_SIZE) ||
        !PLAN_CHECK(plan, block_size == job->n_keys, "shape",
                    "blockSize is %" PRId64 ", but the blocks of key hold %" PRId64, block_size,
                    job->n_keys))
        return;
    job->n_keys = table->shape[1] * block_size;
    if (job->key_lengths.n == 0)
        plan_fail(plan, "parameter", "blockTable needs actualSeqLengthsKv");
}

static void plan_lengths(struct plan *plan, const char *name, struct int_array lengths,
                         int64_t n_batches, int64_t longest) {
    if (lengths.n > 1 && (int64_t)lengths.n < n_batches)
        plan_fail(plan, "shape",
                  "%s has %zu values, but needs one, or one for each of %" PRId64 " sequences",
                  name, lengths.n, n_batches);
    for (size_t i = 0; i < min_size(lengths.n, (size_t)n_batches); i++)
        if (lengths.values[i] < 0 || lengths.values[i] > longest)
            plan_fail(plan, "parameter", "%s[%zu] is %" PRId64 ", but must be from 0 to %" PRId64,
                      name, i, lengths.values[i], longest);
}

/* A pse or a mask may be larger than the scores that it covers. */
static void plan_cover(struct plan *plan, const struct attention_job *job, const char *name,
                       const struct view *view, int64_t n_heads) {
    const int64_t *q = job->inputs[ATTENTION_QUERY].shape, *shape = view->shape;
    bool covers = view->rank == 4 && (shape[0] == 1 || shape[0] == q[0]) && shape[1] == n_heads &&
                  shape[2] >= q[1] && shape[3] >= job->n_keys;
    if (view->is_given && !covers)
        plan_fail(plan, "shape",
                  "%s has shape %s, but must have [1 or %" PRId64 ", %" PRId64 ", at least %" PRId64
                  ", at least %" PRId64 "]",
                  name, VIEW_TEXT(view), q[0], n_heads, q[1], job->n_keys);
}

static int64_t limit_tokens(int64_t n) {
    return n > ATTENTION_NO_LIMIT    ? ATTENTION_NO_LIMIT
           : n < -ATTENTION_NO_LIMIT ? -ATTENTION_NO_LIMIT
                                     : n;
}

static void plan_mask(struct plan *plan, struct attention_job *job, int64_t mode, int64_t n_before,
                      int64_t n_after) {
    struct view *mask = &job->inputs[ATTENTION_MASK];
    if (!PLAN_CHECK(plan, mode >= SPARSE_DEFAULT && mode <= SPARSE_BAND, "parameter",
                    "sparseMode %" PRId64 " is not emulated; use 0 to 4", mode) ||
        (mask->is_given && !plan_rank(plan, "attenMask", mask, 2, 4)))
        return;
    bool is_decode = job->inputs[ATTENTION_QUERY].shape[1] == 1;
    bool is_triangle = mode >= SPARSE_CAUSAL_FROM_START && mask->is_given &&
                       mask->shape[mask->rank - 1] == TRIANGLE_SIZE &&
                       mask->shape[mask->rank - 2] == TRIANGLE_SIZE &&
                       view_count(mask) == TRIANGLE_SIZE * TRIANGLE_SIZE;
    if (is_triangle) /* the client promises its contents */
        mask->is_given = false;
    if (mask->is_given && mask->rank == 2)
        view_insert_axis(mask, is_decode ? 1 : 0, 1, 0);
    if (mask->is_given && mask->rank == 3)
        view_insert_axis(mask, 1, 1, 0);

    job->n_before = job->n_after = ATTENTION_NO_LIMIT;
    if (!is_decode) { /* one query ignores the mode and the limits */
        if (mode >= SPARSE_CAUSAL_FROM_START && !is_triangle)
            plan_fail(plan, "shape", "sparseMode %" PRId64 " needs an attenMask of [2048, 2048]",
                      mode);
        if (mode == SPARSE_ALL_MASK && !mask->is_given)
            plan_fail(plan, "parameter", "sparseMode 1 needs an attenMask");
        if (mode == SPARSE_BAND || (mode == SPARSE_DEFAULT && mask->is_given)) {
            job->n_before = limit_tokens(n_before);
            job->n_after = limit_tokens(n_after);
        } else if (mode >= SPARSE_CAUSAL_FROM_START) {
            job->n_after = 0;
        }
        job->aligns_ends = mode >= SPARSE_CAUSAL_FROM_END;
    }
    plan_cover(plan, job, "attenMask", mask, 1);
}

aclnnStatus aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    const aclTensor *query, const aclTensorList *key, const aclTensorList *value,
    const aclTensor *pseShift, const aclTensor *attenMask, const aclIntArray *actualSeqLengths,
    const aclIntArray *actualSeqLengthsKv, const aclTensor *deqScale1, const aclTensor *quantScale1,
    const aclTensor *deqScale2, const aclTensor *quantScale2, const aclTensor *quantOffset2,
    const aclTensor *antiquantScale, const aclTensor *antiquantOffset, const aclTensor *blockTable,
    const aclTensor *queryPaddingSize, const aclTensor *kvPaddingSize,
    const aclTensor *keyAntiquantScale, const aclTensor *keyAntiquantOffset,
    const aclTensor *valueAntiquantScale, const aclTensor *valueAntiquantOffset,
    const aclTensor *keySharedPrefix, const aclTensor *valueSharedPrefix,
    const aclIntArray *actualSharedPrefixLen, int64_t numHeads, double scaleValue,
    int64_t preTokens, int64_t nextTokens, char *inputLayout, int64_t numKeyValueHeads,
    int64_t sparseMode, int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode UNUSED,
    bool softmaxLseFlag, int64_t keyAntiquantMode UNUSED, int64_t valueAntiquantMode UNUSED,
    const aclTensor *attentionOut, const aclTensor *softmaxLse, uint64_t *workspaceSize,
    aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
#define NAMED(argument)                                                                            \
    { #argument, argument }
    const struct {
        const char *name;
        const void *argument;
    } absent[] = {NAMED(deqScale1),
                  NAMED(quantScale1),
                  NAMED(deqScale2),
                  NAMED(quantScale2),
                  NAMED(quantOffset2),
                  NAMED(antiquantScale),
                  NAMED(antiquantOffset),
                  NAMED(queryPaddingSize),
                  NAMED(kvPaddingSize),
                  NAMED(keyAntiquantScale),
                  NAMED(keyAntiquantOffset),
                  NAMED(valueAntiquantScale),
                  NAMED(valueAntiquantOffset),
                  NAMED(keySharedPrefix),
                  NAMED(valueSharedPrefix),
                  NAMED(actualSharedPrefixLen)};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        heavy_plan_absent(&plan, absent[i].name, absent[i].argument);
    if (innerPrecise < 0 || innerPrecise > 3)
        plan_fail(&plan, "parameter", "innerPrecise is %" PRId64 ", but must be from 0 to 3",
                  innerPrecise);
    const struct layout *layout = plan_layout(&plan, inputLayout);

    struct attention_job job = {.scale = (float)scaleValue};
    struct view *inputs = job.inputs;
    inputs[ATTENTION_QUERY] = plan_input(&plan, "query", query, TYPE(FLOAT16) | TYPE(BF16));
    type_set like_query = (type_set)1 << inputs[ATTENTION_QUERY].type;
    inputs[ATTENTION_KEY] = plan_only_tensor(&plan, "key", key, like_query);
    inputs[ATTENTION_VALUE] = plan_only_tensor(&plan, "value", value, like_query);
    inputs[ATTENTION_PSE] = plan_optional_input(&plan, "pseShift", pseShift, like_query);
    inputs[ATTENTION_MASK] =
        plan_optional_input(&plan, "attenMask", attenMask, TYPE(BOOL) | TYPE(INT8) | TYPE(UINT8));
    inputs[ATTENTION_TABLE] = plan_optional_input(&plan, "blockTable", blockTable, TYPE(INT32));
    job.out = plan_output(&plan, "attentionOut", attentionOut, like_query);
    if (softmaxLseFlag)
        job.lse = plan_output(&plan, "softmaxLse", softmaxLse, TYPE(FLOAT));
    if (actualSeqLengths)
        job.query_lengths = plan_ints(&plan, "actualSeqLengths", actualSeqLengths);
    if (actualSeqLengthsKv)
        job.key_lengths = plan_ints(&plan, "actualSeqLengthsKv", actualSeqLengthsKv);

    plan_operands(&plan, &job, layout, numHeads, numKeyValueHeads ? numKeyValueHeads : numHeads);
    plan_paging(&plan, &job, blockSize);
    const int64_t *q = inputs[ATTENTION_QUERY].shape;
    plan_lengths(&plan, "actualSeqLengths", job.query_lengths, q[0], q[1]);
    plan_lengths(&plan, "actualSeqLengthsKv", job.key_lengths, q[0], job.n_keys);
    plan_cover(&plan, &job, "pseShift", &inputs[ATTENTION_PSE], numHeads);
    plan_mask(&plan, &job, sparseMode, preTokens, nextTokens);
    return plan_finish(&plan, attention_run, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(FusedInferAttentionScoreV2)
