#include "text/normalizer.h"

#include "base/utf8.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_STEPS = 1024
};

/* One step at work on one fragment. */
struct pass {
    const struct normalizer_step *step;
    struct fragment in;
    struct normalizer_output *out;
    bool at_start; /* of the output */
    struct normal_form_scratch *form;
    struct matcher *matcher;
    isotile_error *err;
    size_t most_bytes; /* a step may stop once its output has more */
};

/* Gives the output's newest bytes the mark of the input byte that they came from. */
static void mark_output(struct pass *pass, size_t source) {
    if (!pass->in.is_data)
        return;
    size_t n_new = pass->out->text.size - pass->out->is_data.size;
    void *marks = buf_extend(&pass->out->is_data, n_new);
    if (marks)
        memset(marks, source < pass->in.n_bytes && pass->in.is_data[source], n_new);
}

static void copy_input(struct pass *pass, size_t start, size_t end) {
    buf_append(&pass->out->text, pass->in.text + start, end - start);
    if (pass->in.is_data && !pass->out->text.failed)
        buf_append(&pass->out->is_data, pass->in.is_data + start, end - start);
}

static isotile_status apply_form(struct pass *pass) {
    struct fragment in = pass->in;
    for (size_t at = 0, length; at < in.n_bytes; at += length) {
        size_t old_size = pass->out->text.size;
        length = normal_form_next(in.text + at, in.n_bytes - at, pass->step->form, pass->form,
                                  &pass->out->text);
        /* Text of unchanged length, such as a run of ASCII, keeps its marks byte for byte. */
        if (in.is_data && pass->out->text.size - old_size == length)
            buf_append(&pass->out->is_data, in.is_data + at, length);
        else
            mark_output(pass, at);
    }
    return ISOTILE_OK;
}

static isotile_status apply_lowercase(struct pass *pass) {
    for (size_t at = 0, length; at < pass->in.n_bytes; at += length) {
        int32_t code;
        char bytes[4];
        length = utf8_decode(pass->in.text + at, pass->in.n_bytes - at, &code);
        buf_append(&pass->out->text, bytes, utf8_encode(unicode_to_lower(code), bytes));
        if (code == 0x130) /* the one capital whose small form is two characters keeps its dot */
            buf_append(&pass->out->text, bytes, utf8_encode(0x307, bytes));
        mark_output(pass, at);
    }
    return ISOTILE_OK;
}

static isotile_status apply_strip(struct pass *pass) {
    size_t start = 0, end = pass->in.n_bytes;
    if (pass->step->left)
        start = unicode_skip_spaces(pass->in.text, start, end);
    if (pass->step->right)
        end = unicode_skip_spaces_back(pass->in.text, end, start);
    copy_input(pass, start, end);
    pass->at_start &= start == 0;
    return ISOTILE_OK;
}

static isotile_status apply_prepend(struct pass *pass) {
    if (pass->in.at_start || !pass->step->only_at_start) {
        buf_append(&pass->out->text, pass->step->text.data, pass->step->text.size);
        mark_output(pass, 0);
    }
    copy_input(pass, 0, pass->in.n_bytes);
    return ISOTILE_OK;
}

static isotile_status apply_replace(struct pass *pass) {
    const struct buf *replacement = &pass->step->text;
    struct search search =
        search_begin(pass->step->pattern, pass->matcher, pass->in.text, pass->in.n_bytes);
    size_t done = 0;
    for (; pass->out->text.size <= pass->most_bytes && search_next(&search); done = search.end) {
        copy_input(pass, done, search.start);
        buf_append(&pass->out->text, replacement->data, replacement->size);
        mark_output(pass, search.start);
        /* The `tokenizers` library places a replacement at the last character that it replaces. */
        if (search.start == 0 && search.end > 0) {
            int32_t code;
            pass->at_start &=
                replacement->size && utf8_decode(pass->in.text, search.end, &code) == search.end;
        }
    }
    copy_input(pass, done, pass->in.n_bytes);
    return search_status(&search, pass->err);
}

static isotile_status (*const appliers[])(struct pass *pass) = {
    [NORMALIZE_FORM] = apply_form,       [NORMALIZE_LOWERCASE] = apply_lowercase,
    [NORMALIZE_STRIP] = apply_strip,     [NORMALIZE_PREPEND] = apply_prepend,
    [NORMALIZE_REPLACE] = apply_replace,
};

isotile_status normalizer_apply(const struct normalizer *normalizer, struct fragment *fragment,
                                struct normalizer_scratch *scratch, struct matcher *matcher,
                                isotile_error *err) {
    size_t most_bytes = fragment_most_bytes(*fragment);
    for (size_t i = 0; i < normalizer->n_steps && fragment->n_bytes; i++) {
        struct normalizer_output *out = &scratch->outputs[i % 2];
        struct pass pass = {&normalizer->steps[i], *fragment, out, fragment->at_start,
                            &scratch->form,        matcher,   err, most_bytes};
        buf_truncate(&out->text, 0);
        buf_truncate(&out->is_data, 0);
        TRY(appliers[pass.step->kind](&pass));
        if (out->text.failed || out->is_data.failed)
            return error_no_memory(err);
        if (out->text.size > most_bytes)
            return fragment_overgrown("normalizer", err);
        *fragment = (struct fragment){
            .text = out->text.data,
            .n_bytes = out->text.size,
            .is_data = fragment->is_data ? (const uint8_t *)out->is_data.data : NULL,
            .at_start = pass.at_start};
    }
    return ISOTILE_OK;
}

static void step_free(struct normalizer_step *step) {
    pattern_destroy(step->pattern);
    buf_free(&step->text);
}

isotile_status normalizer_add(struct normalizer *normalizer, struct normalizer_step step,
                              isotile_error *err) {
    if (normalizer->n_steps == MAX_STEPS) {
        step_free(&step);
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "the normalizer has more than %d steps",
                         MAX_STEPS);
    }
    if (step.text.failed ||
        !ARRAY_RESERVE(normalizer->steps, normalizer->capacity, normalizer->n_steps + 1)) {
        step_free(&step);
        return error_no_memory(err);
    }
    normalizer->steps[normalizer->n_steps++] = step;
    return ISOTILE_OK;
}

void normalizer_hash(const struct normalizer *normalizer, struct hasher *hasher) {
    hasher_add_u64(hasher, normalizer->n_steps);
    for (size_t i = 0; i < normalizer->n_steps; i++) {
        const struct normalizer_step *step = &normalizer->steps[i];
        uint32_t options[] = {step->kind, step->form, step->left, step->right, step->only_at_start};
        hasher_add_field(hasher, options, sizeof options);
        hasher_add_field(hasher, step->text.size ? step->text.data : "", step->text.size);
        pattern_hash(step->pattern, hasher);
    }
}

void normalizer_scratch_free(struct normalizer_scratch *scratch) {
    for (size_t i = 0; i < COUNT_OF(scratch->outputs); i++) {
        buf_free(&scratch->outputs[i].text);
        buf_free(&scratch->outputs[i].is_data);
    }
    free(scratch->form.codes);
}

void normalizer_free(struct normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->n_steps; i++)
        step_free(&normalizer->steps[i]);
    free(normalizer->steps);
}
