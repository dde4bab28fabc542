/* The stages of tokenizer.json. Each has a table of the types that it knows, and any other type is
 * refused by name. */
#include "base/utf8.h"
#include "text/load/json_fields.h"
#include "text/load/readers.h"
#include "text/unicode.h"

#include <string.h>

#define WORD_MEMBERS "\\w\\u200c\\u200d"

enum {
    MAX_TEMPLATE_TOKENS = 1024
};

struct component;

struct reader {
    struct builder *builder;
    struct tokenizer *tokenizer;
    const struct component *component; /* the row being read */
    bool is_fused;                     /* the decoders so far have joined the tokens into one */
    isotile_error *err;
};

struct component {
    const char *type;
    isotile_status (*read)(struct reader *reader, const json_t *json); /* NULL: it has no effect */
    unsigned form;
};

static isotile_status unsupported(const struct reader *reader, const char *what) {
    return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED, "%s is not supported", what);
}

/* Leaves `*choice` as it is if the member is absent. */
static isotile_status read_choice(const struct reader *reader, const json_t *json, const char *key,
                                  const char *const *names, size_t n_names, unsigned *choice) {
    const json_t *name;
    TRY(field_optional(json, key, JSON_STRING, &name, reader->err));
    if (!name)
        return ISOTILE_OK;
    for (*choice = 0; *choice < n_names; ++*choice)
        if (!strcmp(json_string_value(name), names[*choice]))
            return ISOTILE_OK;
    return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED, "the %s \"%.60s\" is not supported", key,
                     json_string_value(name));
}

static isotile_status read_character(const struct reader *reader, const json_t *json,
                                     const char *key, char character[5]) {
    const json_t *string;
    TRY(field_required(json, key, JSON_STRING, &string, reader->err));
    size_t n_bytes = json_string_length(string);
    int32_t code;
    if (!n_bytes || utf8_decode(json_string_value(string), n_bytes, &code) != n_bytes || !code)
        return error_set(reader->err, ISOTILE_ERR_FORMAT, "\"%s\" must be one character", key);
    memcpy(character, json_string_value(string), n_bytes + 1);
    return ISOTILE_OK;
}

static isotile_status read_pattern(const struct reader *reader, const json_t *json,
                                   struct pattern **pattern) {
    const json_t *object, *source;
    TRY(field_required(json, "pattern", JSON_OBJECT, &object, reader->err));
    bool is_literal = json_member(object, "String");
    TRY(field_required(object, is_literal ? "String" : "Regex", JSON_STRING, &source, reader->err));
    return pattern_compile(json_string_value(source), json_string_length(source), is_literal,
                           pattern, reader->err);
}

/* ---- Normalizers ---- */

static isotile_status add_normalizer(struct reader *reader, struct normalizer_step step,
                                     const json_t *text) {
    buf_append(&step.text, json_string_value(text), json_string_length(text));
    return normalizer_add(&reader->tokenizer->normalizer, step, reader->err);
}

static isotile_status read_form(struct reader *reader, const json_t *json) {
    (void)json;
    struct normalizer_step step = {NORMALIZE_FORM, .form = reader->component->form};
    return add_normalizer(reader, step, NULL);
}

static isotile_status read_lowercase(struct reader *reader, const json_t *json) {
    (void)json;
    return add_normalizer(reader, (struct normalizer_step){.kind = NORMALIZE_LOWERCASE}, NULL);
}

static isotile_status read_strip(struct reader *reader, const json_t *json) {
    struct normalizer_step step = {.kind = NORMALIZE_STRIP};
    TRY(field_bool(json, "strip_left", &step.left, reader->err));
    TRY(field_bool(json, "strip_right", &step.right, reader->err));
    return add_normalizer(reader, step, NULL);
}

static isotile_status read_prepend(struct reader *reader, const json_t *json) {
    const json_t *text;
    TRY(field_required(json, "prepend", JSON_STRING, &text, reader->err));
    return add_normalizer(reader, (struct normalizer_step){.kind = NORMALIZE_PREPEND}, text);
}

static isotile_status read_replace(struct reader *reader, const json_t *json) {
    struct normalizer_step step = {.kind = NORMALIZE_REPLACE};
    const json_t *text;
    TRY(field_required(json, "content", JSON_STRING, &text, reader->err));
    TRY(read_pattern(reader, json, &step.pattern));
    return add_normalizer(reader, step, text);
}

static const struct component normalizers[] = {
    {"NFC", read_form, FORM_COMPOSE},
    {"NFD", read_form, 0},
    {"NFKC", read_form, FORM_COMPOSE | FORM_COMPAT},
    {"NFKD", read_form, FORM_COMPAT},
    {"Lowercase", read_lowercase},
    {"Strip", read_strip},
    {"Prepend", read_prepend},
    {"Replace", read_replace},
    {NULL},
};

/* ---- Pre-tokenizers ---- */

static isotile_status add_split(struct reader *reader, struct splitter_step step) {
    return splitter_add(&reader->tokenizer->splitter, step, reader->err);
}

static isotile_status split_at(struct reader *reader, const char *expression,
                               enum split_behaviour behaviour) {
    return splitter_add_pattern(&reader->tokenizer->splitter, expression, behaviour, reader->err);
}

static isotile_status split_at_character(struct reader *reader, const char *character,
                                         enum split_behaviour behaviour) {
    struct splitter_step step = {SPLIT_PATTERN, .behaviour = behaviour};
    TRY(pattern_compile(character, strlen(character), true, &step.pattern, reader->err));
    return add_split(reader, step);
}

static isotile_status read_behaviour(const struct reader *reader, const json_t *json,
                                     enum split_behaviour *behaviour) {
    static const char *const names[] = {[SPLIT_ISOLATED] = "Isolated",
                                        [SPLIT_REMOVED] = "Removed",
                                        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
                                        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
                                        [SPLIT_CONTIGUOUS] = "Contiguous"};
    unsigned choice = SPLIT_ISOLATED;
    TRY(read_choice(reader, json, "behavior", names, COUNT_OF(names), &choice));
    *behaviour = choice;
    return ISOTILE_OK;
}

static isotile_status read_prepend_scheme(const struct reader *reader, const json_t *json,
                                          enum split_prefix *prefix) {
    static const char *const names[] = {
        [PREFIX_NEVER] = "never", [PREFIX_FIRST] = "first", [PREFIX_ALWAYS] = "always"};
    unsigned choice = PREFIX_ALWAYS;
    bool add_prefix_space = true; /* the older way to say it */
    TRY(read_choice(reader, json, "prepend_scheme", names, COUNT_OF(names), &choice));
    TRY(field_bool(json, "add_prefix_space", &add_prefix_space, reader->err));
    *prefix = add_prefix_space ? choice : PREFIX_NEVER;
    return ISOTILE_OK;
}

static isotile_status read_split(struct reader *reader, const json_t *json) {
    struct splitter_step step = {.kind = SPLIT_PATTERN};
    TRY(read_behaviour(reader, json, &step.behaviour));
    TRY(field_bool(json, "invert", &step.invert, reader->err));
    TRY(read_pattern(reader, json, &step.pattern));
    return add_split(reader, step);
}

static isotile_status read_byte_level(struct reader *reader, const json_t *json) {
    bool add_prefix_space = true, use_regex = true;
    TRY(field_bool(json, "add_prefix_space", &add_prefix_space, reader->err));
    TRY(field_bool(json, "use_regex", &use_regex, reader->err));
    if (add_prefix_space)
        TRY(add_split(reader, (struct splitter_step){SPLIT_SPACE_MARK, .mark = " ",
                                                     .prefix = PREFIX_ALWAYS}));
    if (use_regex)
        TRY(split_at(reader, SPLIT_GPT2_PATTERN, SPLIT_ISOLATED));
    return add_split(reader, (struct splitter_step){.kind = SPLIT_BYTE_LEVEL});
}

static isotile_status read_metaspace(struct reader *reader, const json_t *json) {
    struct splitter_step step = {.kind = SPLIT_SPACE_MARK};
    bool splits = true;
    TRY(read_character(reader, json, "replacement", step.mark));
    TRY(read_prepend_scheme(reader, json, &step.prefix));
    TRY(field_bool(json, "split", &splits, reader->err));
    TRY(add_split(reader, step));
    return splits ? split_at_character(reader, step.mark, SPLIT_MERGED_WITH_NEXT) : ISOTILE_OK;
}

static isotile_status read_digits(struct reader *reader, const json_t *json) {
    bool is_individual = false;
    TRY(field_bool(json, "individual_digits", &is_individual, reader->err));
    return split_at(reader, UNICODE_NUMERIC, is_individual ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS);
}

static isotile_status read_punctuation(struct reader *reader, const json_t *json) {
    enum split_behaviour behaviour;
    TRY(read_behaviour(reader, json, &behaviour));
    return split_at(reader, UNICODE_PUNCTUATION, behaviour);
}

static isotile_status read_whitespace_split(struct reader *reader, const json_t *json) {
    (void)json;
    return split_at(reader, "\\s+", SPLIT_REMOVED);
}

static isotile_status read_whitespace(struct reader *reader, const json_t *json) {
    TRY(read_whitespace_split(reader, json));
    return split_at(reader, "[" WORD_MEMBERS "]+", SPLIT_ISOLATED);
}

static isotile_status read_bert_split(struct reader *reader, const json_t *json) {
    TRY(read_whitespace_split(reader, json));
    return split_at(reader, UNICODE_PUNCTUATION, SPLIT_ISOLATED);
}

static isotile_status read_delimiter_split(struct reader *reader, const json_t *json) {
    char delimiter[5];
    TRY(read_character(reader, json, "delimiter", delimiter));
    return split_at_character(reader, delimiter, SPLIT_REMOVED);
}

static const struct component pre_tokenizers[] = {
    {"Split", read_split},
    {"ByteLevel", read_byte_level},
    {"Metaspace", read_metaspace},
    {"Digits", read_digits},
    {"Punctuation", read_punctuation},
    {"Whitespace", read_whitespace},
    {"WhitespaceSplit", read_whitespace_split},
    {"BertPreTokenizer", read_bert_split},
    {"CharDelimiterSplit", read_delimiter_split},
    {NULL},
};

/* ---- Post-processors ---- */

static isotile_status begin_template(const struct reader *reader) {
    bool has_one = reader->tokenizer->prefix.n_ids || reader->tokenizer->suffix.n_ids;
    return has_one ? unsupported(reader, "a second template") : ISOTILE_OK;
}

static isotile_status push_id(struct reader *reader, const json_t *value, const char *name,
                              struct token_list *list) {
    int32_t id;
    if (list->n_ids == MAX_TEMPLATE_TOKENS)
        return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED,
                         "it adds more than %d tokens on one side of a text", MAX_TEMPLATE_TOKENS);
    TRY(field_token_id(value, name, &id, reader->err));
    return builder_push(reader->builder, list, id);
}

static isotile_status read_template_token(struct reader *reader, const json_t *json,
                                          const json_t *item, struct token_list *list) {
    const json_t *reference, *name, *definitions, *definition, *ids;
    TRY(field_required(item, "SpecialToken", JSON_OBJECT, &reference, reader->err));
    TRY(field_required(reference, "id", JSON_STRING, &name, reader->err));
    TRY(field_required(json, "special_tokens", JSON_OBJECT, &definitions, reader->err));
    TRY(field_required(definitions, json_string_value(name), JSON_OBJECT, &definition,
                       reader->err));
    TRY(field_required(definition, "ids", JSON_ARRAY, &ids, reader->err));
    for (size_t i = 0; i < json_array_size(ids); i++)
        TRY(push_id(reader, json_array_get(ids, i), json_string_value(name), list));
    return ISOTILE_OK;
}

static isotile_status read_template(struct reader *reader, const json_t *json) {
    const json_t *items;
    size_t n_texts = 0;
    TRY(begin_template(reader));
    TRY(field_required(json, "single", JSON_ARRAY, &items, reader->err));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_member(item, "Sequence"))
            n_texts++;
        else
            TRY(read_template_token(reader, json, item,
                                    n_texts ? &reader->tokenizer->suffix
                                            : &reader->tokenizer->prefix));
    }
    return n_texts == 1 ? ISOTILE_OK : unsupported(reader, "a template without exactly one text");
}

static isotile_status read_cls_sep(struct reader *reader, const json_t *json) {
    TRY(begin_template(reader));
    TRY(push_id(reader, json_array_get(json_member(json, "cls"), 1), "cls",
                &reader->tokenizer->prefix));
    return push_id(reader, json_array_get(json_member(json, "sep"), 1), "sep",
                   &reader->tokenizer->suffix);
}

static const struct component post_processors[] = {
    {"TemplateProcessing", read_template},
    {"RobertaProcessing", read_cls_sep},
    {"BertProcessing", read_cls_sep},
    {"ByteLevel", NULL}, /* it only trims offsets */
    {NULL},
};

/* ---- Decoders ----
 * A token's text is worked out once, at load. So a chain of decoders is accepted where it treats
 * each token alone, apart from a space at the very start. */

static isotile_status read_byte_level_decoder(struct reader *reader, const json_t *json) {
    (void)json;
    struct decoding *decoding = &reader->builder->decoding;
    if (decoding->byte_level || decoding->byte_fallback || decoding->space_mark[0])
        return unsupported(reader, "this order of decoders");
    decoding->byte_level = reader->is_fused = true;
    return ISOTILE_OK;
}

static isotile_status read_space_mark(struct reader *reader, const json_t *json, const char *key) {
    struct decoding *decoding = &reader->builder->decoding;
    if (decoding->space_mark[0] || decoding->byte_level ||
        reader->tokenizer->first_token_rule != FIRST_KEEPS_ALL)
        return unsupported(reader, "this order of decoders");
    return read_character(reader, json, key, decoding->space_mark);
}

static bool is_one_space(const json_t *string) {
    return json_string_length(string) == 1 && json_string_value(string)[0] == ' ';
}

static isotile_status read_replace_decoder(struct reader *reader, const json_t *json) {
    const json_t *pattern = json_member(json, "pattern");
    if (!json_member(pattern, "String") || !is_one_space(json_member(json, "content")))
        return unsupported(reader, "replacing anything but one character by a space");
    return read_space_mark(reader, pattern, "String");
}

static isotile_status read_metaspace_decoder(struct reader *reader, const json_t *json) {
    enum split_prefix prefix;
    TRY(read_space_mark(reader, json, "replacement"));
    TRY(read_prepend_scheme(reader, json, &prefix));
    if (prefix != PREFIX_NEVER && reader->is_fused)
        return unsupported(reader, "this order of decoders");
    if (prefix != PREFIX_NEVER)
        reader->tokenizer->first_token_rule = FIRST_DROPS_ALL_SPACES;
    return ISOTILE_OK;
}

static isotile_status read_byte_fallback(struct reader *reader, const json_t *json) {
    (void)json;
    reader->builder->decoding.byte_fallback = true;
    return reader->is_fused ? unsupported(reader, "this order of decoders") : ISOTILE_OK;
}

static isotile_status read_fuse(struct reader *reader, const json_t *json) {
    (void)json;
    reader->is_fused = true;
    return ISOTILE_OK;
}

static isotile_status read_strip_decoder(struct reader *reader, const json_t *json) {
    const json_t *start, *stop;
    TRY(field_required(json, "start", JSON_INTEGER, &start, reader->err));
    TRY(field_required(json, "stop", JSON_INTEGER, &stop, reader->err));
    if (!json_integer_value(start) && !json_integer_value(stop))
        return ISOTILE_OK;
    if (!reader->is_fused || json_integer_value(start) != 1 || json_integer_value(stop) ||
        !is_one_space(json_member(json, "content")) ||
        reader->tokenizer->first_token_rule != FIRST_KEEPS_ALL)
        return unsupported(reader, "stripping anything but the text's first space");
    reader->tokenizer->first_token_rule = FIRST_DROPS_LEADING_SPACE;
    return ISOTILE_OK;
}

static const struct component decoders[] = {
    {"ByteLevel", read_byte_level_decoder},
    {"Replace", read_replace_decoder},
    {"Metaspace", read_metaspace_decoder},
    {"ByteFallback", read_byte_fallback},
    {"Fuse", read_fuse},
    {"Strip", read_strip_decoder},
    {NULL},
};

/* ---- Stages ---- */

static const struct stage {
    const char *key;
    const char *sequence_key; /* where a "Sequence" keeps its members */
    const struct component *components;
} stages[] = {
    {"normalizer", "normalizers", normalizers},
    {"pre_tokenizer", "pretokenizers", pre_tokenizers},
    {"post_processor", "processors", post_processors},
    {"decoder", "decoders", decoders},
};

static isotile_status read_component(struct reader *reader, const struct stage *stage,
                                     const json_t *json) {
    const char *type = json_string_value(json_member(json, "type"));
    if (!type)
        return error_set(reader->err, ISOTILE_ERR_FORMAT, "a %s must be an object with a \"type\"",
                         stage->key);
    if (!strcmp(type, "Sequence")) {
        const json_t *members;
        TRY(field_required(json, stage->sequence_key, JSON_ARRAY, &members, reader->err));
        for (size_t i = 0; i < json_array_size(members); i++)
            TRY(read_component(reader, stage, json_array_get(members, i)));
        return ISOTILE_OK;
    }
    const struct component *component = stage->components;
    while (component->type && strcmp(component->type, type) != 0)
        component++;
    if (!component->type)
        return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED, "the %s \"%.60s\" is not supported",
                         stage->key, type);
    reader->component = component;
    isotile_status status = component->read ? component->read(reader, json) : ISOTILE_OK;
    if (status != ISOTILE_OK)
        error_prefix(reader->err, "%s %s", stage->key, type);
    return status;
}

isotile_status read_pipeline(struct builder *builder, const json_t *root) {
    struct reader reader = {
        .builder = builder, .tokenizer = builder->tokenizer, .err = builder->err};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        const json_t *json = json_member(root, stages[i].key);
        if (json)
            TRY(read_component(&reader, &stages[i], json));
    }
    if (!json_member(root, "decoder")) {
        builder->decoding.space_between = true;
        builder->tokenizer->first_token_rule = FIRST_DROPS_LEADING_SPACE;
    }
    return ISOTILE_OK;
}
