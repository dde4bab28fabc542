/* The sampler, row by row. It hashes the same noise as the definition, so equal logits give the
 * same token but for rounding. Seeds and temperatures are staged, so that its calls
 * stay the same. */
#include "backends/ascend/lower.h"
#include "ops/sample.h"

#include <float.h>

struct sampler {
    struct script *script;
    const struct op *op;
    size_t n_vocab;
    /* Vectors as long as the vocabulary. */
    view logprobs, scores, sorted, all_ids, ids, long_ids;
    view floats, more_floats, words, more_words, flags, more_flags, last_flags; /* for any use */
    bool has_all_ids;
};

static view first_of(view vector, size_t count) {
    return view_slice(vector, 0, 0, count);
}

static view stage_f32(struct script *script, float value) {
    return script_stage_values(script, ACL_FLOAT, &value, 1);
}

static view stage_i32(struct script *script, uint32_t bits) {
    return script_stage_values(script, ACL_INT32, &bits, 1);
}

/* ---- Bias, penalties and mask ---- */

/* With y = x + bias, the result is y * below + relu(y) * above - loss. */
enum {
    TERM_BIAS,
    TERM_BELOW,
    TERM_ABOVE,
    TERM_LOSS,
    N_TERMS
};

static void describe(const struct sample_settings *settings, const struct sample_adjustment *entry,
                     float *terms, size_t stride) {
    float penalty = entry->n_in_prompt || entry->n_in_reply ? settings->repetition_penalty : 1;
    terms[TERM_BIAS * stride] = entry->bias;
    terms[TERM_BELOW * stride] = penalty;
    terms[TERM_ABOVE * stride] = 1 / penalty - penalty;
    terms[TERM_LOSS * stride] =
        entry->n_in_reply
            ? (float)entry->n_in_reply * settings->frequency_penalty + settings->presence_penalty
            : 0;
}

/* The list is padded by repeating its last entry, so that its length seldom changes. */
static void adjust(struct sampler *sampler, const struct sample_settings *settings,
                   const struct sample_adjustment *entries, size_t n_entries) {
    struct script *script = sampler->script;
    size_t n = 64;
    while (n < n_entries)
        n *= 2;
    n = max_size(n_entries, min_size(n, sampler->n_vocab));
    int64_t *tokens;
    view ids = script_stage(script, ACL_INT64, DIMS(n), &tokens);
    for (size_t i = 0; tokens && i < n; i++)
        tokens[i] = entries[min_size(i, n_entries - 1)].token;
    float *content;
    view terms = script_stage(script, ACL_FLOAT, DIMS(N_TERMS, n), &content);
    for (size_t i = 0; content && i < n; i++)
        describe(settings, &entries[min_size(i, n_entries - 1)], content + i, n);
    view y = first_of(sampler->floats, n), positive = first_of(sampler->more_floats, n);
    CALL(script, GatherV2, sampler->scores, ids, y);
    script_sum(script, y, view_select(terms, 0, TERM_BIAS), y);
    CALL(script, Relu, y, positive);
    CALL(script, Mul, y, view_select(terms, 0, TERM_BELOW), y);
    CALL(script, Mul, positive, view_select(terms, 0, TERM_ABOVE), positive);
    script_sum(script, y, positive, y);
    script_difference(script, y, view_select(terms, 0, TERM_LOSS), y);
    CALL(script, InplaceIndexCopy, sampler->scores, ids, y);
}

/* The entries that bar a token come last, and may name one again. They join the mask. */
static view constrain(struct sampler *sampler, const struct sample_settings *settings,
                      view logits) {
    struct script *script = sampler->script;
    const struct sample_adjustment *entries =
        tensor_row(&sampler->op->in[SAMPLE_ADJUSTMENTS], settings->first_adjustment);
    size_t n_finite = settings->n_adjustments;
    while (n_finite > 0 && isinf(entries[n_finite - 1].bias))
        n_finite--;
    if (settings->n_adjustments == 0 && !settings->has_mask)
        return logits;
    script_convert(script, logits, sampler->scores);
    if (n_finite > 0)
        adjust(sampler, settings, entries, n_finite);
    if (n_finite == settings->n_adjustments && !settings->has_mask)
        return sampler->scores;
    bool *is_barred;
    view barred = script_stage(script, ACL_BOOL, DIMS(sampler->n_vocab), &is_barred);
    const uint32_t *mask = tensor_row(&sampler->op->in[SAMPLE_MASKS], settings->first_mask_word);
    for (size_t t = 0; is_barred && settings->has_mask && t < sampler->n_vocab; t++)
        is_barred[t] = !(mask[t / 32] >> t % 32 & 1);
    for (size_t i = n_finite; is_barred && i < settings->n_adjustments; i++)
        is_barred[entries[i].token] = true;
    CALL(script, InplaceMaskedFillScalar, sampler->scores, barred, arg_f32(-INFINITY));
    return sampler->scores;
}

/* ---- Noise ---- */

static void xor_shifted(struct script *script, view x, uint32_t n_bits, view spare) {
    script_shift_right(script, x, n_bits, spare);
    CALL(script, BitwiseAndScalar, spare, arg_i32(UINT32_MAX >> n_bits), spare);
    CALL(script, BitwiseXorTensor, x, spare, x);
}

static void mix(struct script *script, view x, view spare) {
    xor_shifted(script, x, 16, spare);
    CALL(script, Muls, x, arg_i32(SAMPLE_MIX_1), x);
    xor_shifted(script, x, 13, spare);
    CALL(script, Muls, x, arg_i32(SAMPLE_MIX_2), x);
    xor_shifted(script, x, 16, spare);
}

/* The hashes are signed, so the negative ones lack 2^32. */
static void add_noise(struct sampler *sampler, const struct sample_settings *settings, view ids,
                      view scores) {
    struct script *script = sampler->script;
    struct sample_key key = sample_key(settings);
    size_t n = ids.shape[0];
    view hashes = first_of(sampler->words, n), spare = first_of(sampler->more_words, n);
    view v = first_of(sampler->floats, n), signs = first_of(sampler->more_floats, n);
    CALL(script, BitwiseXorTensor, ids, stage_i32(script, key.words[0]), hashes);
    mix(script, hashes, spare);
    script_sum(script, hashes, stage_i32(script, key.words[1]), hashes);
    mix(script, hashes, spare);
    script_shift_right(script, hashes, 31, spare);
    script_convert(script, spare, signs);
    script_convert(script, hashes, v);
    CALL(script, InplaceAdds, v, arg_f32(0.5), arg_f32(1));
    CALL(script, Add, v, signs, arg_f32(-0x1p32), v);
    CALL(script, InplaceClampMax, v, arg_f32(0x1p32 - 0x1p8));
    CALL(script, Muls, v, arg_f32(-0x1p-32), v);
    CALL(script, Log1p, v, v);
    CALL(script, Muls, v, arg_f32(-1), v);
    CALL(script, Log, v, v);
    script_difference(script, scores, v, scores);
}

/* ---- Picking ---- */

/* Keeps the token that crosses the share. */
static void cut_to_share(struct sampler *sampler, view sorted, float share) {
    struct script *script = sampler->script;
    size_t n = sorted.shape[0];
    view masses = first_of(sampler->floats, n), sums = first_of(sampler->more_floats, n);
    view is_past = first_of(sampler->flags, n - 1);
    CALL(script, Softmax, sorted, masses);
    CALL(script, Cumsum, masses, sums);
    CALL(script, GtScalar, first_of(sums, n - 1), arg_f32(nextafterf(share, -1)), is_past);
    CALL(script, InplaceMaskedFillScalar, view_slice(sorted, 0, 1, n - 1), is_past,
         arg_f32(-INFINITY));
}

static view ids_in_order(struct sampler *sampler) {
    if (!sampler->has_all_ids)
        CALL(sampler->script, Arange, arg_i32(0), arg_i32((uint32_t)sampler->n_vocab), arg_i32(1),
             sampler->all_ids);
    sampler->has_all_ids = true;
    return sampler->all_ids;
}

static void draw(struct sampler *sampler, const struct sample_settings *settings, view logits,
                 view token) {
    struct script *script = sampler->script;
    view highest = first_of(sampler->floats, 1), scores = sampler->scores, ids;
    CALL(script, GatherV2, logits, token, highest);
    script_difference(script, logits, highest, scores);
    CALL(script, Div, scores, stage_f32(script, settings->temperature), scores);
    bool has_top_k = sample_has_top_k(settings, sampler->n_vocab);
    if (has_top_k || settings->top_p < 1) {
        size_t n = has_top_k ? settings->top_k : sampler->n_vocab;
        view long_ids = first_of(sampler->long_ids, n);
        CALL(script, Topk, scores, arg_integer(n), first_of(sampler->sorted, n), long_ids);
        scores = first_of(sampler->sorted, n);
        script_convert(script, long_ids, ids = first_of(sampler->ids, n));
        if (settings->top_p < 1 && n > 1)
            cut_to_share(sampler, scores, settings->top_p);
    } else {
        ids = ids_in_order(sampler);
    }
    if (settings->min_p > 0)
        CALL(script, InplaceThreshold, scores,
             arg_f32(fmin(fmath_log(fmaxf(settings->min_p, FLT_MIN)), -FLT_MIN)),
             arg_f32(-INFINITY));
    add_noise(sampler, settings, ids, scores);
    view place = first_of(sampler->words, 1);
    CALL(script, ArgMax, scores, place);
    CALL(script, GatherV2, ids, place, token);
}

/* ---- Results ---- */

static view field(const struct sampler *sampler, size_t row, size_t offset, aclDataType type) {
    return view_slice(view_of_results(&sampler->op->out[0], offset, type), 0, row, 1);
}

static view top_column(const struct sampler *sampler, size_t row, size_t offset, aclDataType type,
                       size_t n) {
    view column = field(sampler, row, offsetof(struct sample_result, top) + offset, type);
    column.shape[0] = (uint32_t)n;
    column.stride[0] = sizeof(isotile_logprob) / sizeof(uint32_t);
    return column;
}

/* A token's rank counts those that are likelier, and those as likely with a lower id. */
static void report_top(struct sampler *sampler, size_t row, size_t n_top, view token,
                       view logprob) {
    struct script *script = sampler->script;
    view values = first_of(sampler->floats, n_top), ids = first_of(sampler->long_ids, n_top);
    CALL(script, Topk, sampler->logprobs, arg_integer(n_top), values, ids);
    script_convert(script, ids,
                   top_column(sampler, row, offsetof(isotile_logprob, token), ACL_INT32, n_top));
    script_convert(script, values,
                   top_column(sampler, row, offsetof(isotile_logprob, logprob), ACL_FLOAT, n_top));
    view is_ahead = sampler->flags, is_tied = sampler->more_flags, is_earlier = sampler->last_flags;
    view rank = first_of(sampler->words, 1);
    CALL(script, GtTensor, sampler->logprobs, logprob, is_ahead);
    CALL(script, EqTensor, sampler->logprobs, logprob, is_tied);
    CALL(script, GtTensor, token, ids_in_order(sampler), is_earlier);
    CALL(script, SWhere, is_tied, is_earlier, is_ahead, is_ahead);
    CALL(script, ReduceSum, is_ahead, arg_array(1, 0), rank);
    CALL(script, InplaceAdds, rank, arg_i32(1), arg_i32(1));
    script_convert(script, rank,
                   field(sampler, row, offsetof(struct sample_result, rank), ACL_INT32));
}

static void sample_row(struct sampler *sampler, size_t row, view logits) {
    struct script *script = sampler->script;
    const struct sample_settings *settings = tensor_row(&sampler->op->in[SAMPLE_SETTINGS], row);
    view token = field(sampler, row, offsetof(struct sample_result, token), ACL_INT32);
    view logprob = field(sampler, row, offsetof(struct sample_result, logprob), ACL_FLOAT);
    CALL(script, LogSoftmax, logits, sampler->logprobs);
    if (settings->forced_token < 0) {
        logits = constrain(sampler, settings, logits);
        CALL(script, ArgMax, logits, token);
        if (settings->temperature != 0)
            draw(sampler, settings, logits, token);
    }
    CALL(script, GatherV2, sampler->logprobs, token, logprob);
    if (settings->n_top > 0)
        report_top(sampler, row, min_size(settings->n_top, sampler->n_vocab), token, logprob);
}

/* What the host knows of the results, as the start of each. */
static void begin_results(struct sampler *sampler) {
    const struct op *op = sampler->op;
    size_t shape[] = {op->out[0].shape[0], sizeof(struct sample_result) / sizeof(uint32_t)};
    struct sample_result *results;
    view known = script_stage(sampler->script, ACL_INT32, shape, 2, &results);
    for (size_t row = 0; results && row < shape[0]; row++) {
        const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
        results[row].token = settings->forced_token;
        results[row].n_top = (uint32_t)min_size(settings->n_top, sampler->n_vocab);
    }
    script_convert(sampler->script, known, view_at(op->out[0].data, ACL_INT32, shape, 2));
}

/* A NaN or an infinity among the logits has made the logprob NaN. */
static void mark_failures(struct sampler *sampler) {
    struct script *script = sampler->script;
    const struct tensor *results = &sampler->op->out[0];
    view tokens = view_of_results(results, offsetof(struct sample_result, token), ACL_INT32);
    view logprobs = view_of_results(results, offsetof(struct sample_result, logprob), ACL_FLOAT);
    view is_sound = script_scratch(script, ACL_BOOL, DIMS(results->shape[0]));
    CALL(script, EqTensor, logprobs, logprobs, is_sound);
    CALL(script, SWhere, is_sound, tokens, stage_i32(script, (uint32_t)SAMPLE_FAILED), tokens);
}

void lower_sample(struct script *script, const struct op *op) {
    struct sampler sampler = {script, op, op->in[SAMPLE_LOGITS].shape[1]};
    const struct {
        view *vector;
        aclDataType type;
    } vectors[] = {{&sampler.logprobs, ACL_FLOAT},    {&sampler.scores, ACL_FLOAT},
                   {&sampler.sorted, ACL_FLOAT},      {&sampler.floats, ACL_FLOAT},
                   {&sampler.more_floats, ACL_FLOAT}, {&sampler.all_ids, ACL_INT32},
                   {&sampler.ids, ACL_INT32},         {&sampler.words, ACL_INT32},
                   {&sampler.more_words, ACL_INT32},  {&sampler.long_ids, ACL_INT64},
                   {&sampler.flags, ACL_BOOL},        {&sampler.more_flags, ACL_BOOL},
                   {&sampler.last_flags, ACL_BOOL}};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i].vector = script_scratch(script, vectors[i].type, DIMS(sampler.n_vocab));
    view logits = script_rows(script, &op->in[SAMPLE_LOGITS]);
    begin_results(&sampler);
    for (size_t row = 0; row < op->in[SAMPLE_LOGITS].shape[0]; row++)
        sample_row(&sampler, row, view_select(logits, 0, row));
    mark_failures(&sampler);
}
