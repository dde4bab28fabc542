/* toy: a tokenizer of SentencePiece's kind that is small enough to read. */
#pragma once

#include "base/file.h"
#include "support/unit.h"
#include "text/tokenizer.h"

/* The token of the byte b is BYTE_0 + b. */
enum {
    UNK,
    BOS,
    EOS,
    SPACE,
    T,
    O,
    G,
    TO,
    SPACE_TO,
    GO,
    SPACE_GO,
    BYTE_0,
    TOY_SIZE = BYTE_0 + 256
};

/* The text of its tokenizer.json, with ' in place of ". The caller frees it. */
static inline struct buf toy_json(void) {
    struct buf json = {0};
    buf_puts(&json,
             "{'added_tokens': [{'id': 1, 'content': '<s>', 'special': true},\n"
             "                  {'id': 2, 'content': '</s>', 'special': true}],\n"
             " 'normalizer': {'type': 'NFC'},\n"
             " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [\n"
             "   {'type': 'Metaspace', 'replacement': '▁', 'prepend_scheme': 'first'},\n"
             "   {'type': 'Split', 'pattern': {'Regex': '(?:[0-9]|[a&&[^b]])+'}}]},\n"
             " 'post_processor': {'type': 'TemplateProcessing',\n"
             "   'single': [{'SpecialToken': {'id': '<s>'}}, {'Sequence': {'id': 'A'}}],\n"
             "   'special_tokens': {'<s>': {'ids': [1]}}},\n"
             " 'decoder': {'type': 'Sequence', 'decoders': [\n"
             "   {'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '},\n"
             "   {'type': 'ByteFallback'}, {'type': 'Fuse'},\n"
             "   {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}]},\n"
             " 'model': {'type': 'BPE', 'unk_token': '<unk>', 'byte_fallback': true,\n"
             "   'merges': ['t o', ['▁', 'to'], 'g o', '\\u2581 go'],\n"
             "   'vocab': {'<unk>': 0, '<s>': 1, '</s>': 2, '▁': 3, 't': 4, 'o': 5, 'g': 6,\n"
             "             'to': 7, '▁to': 8, 'go': 9, '▁go': 10");
    for (int byte = 0; byte < 256; byte++)
        buf_printf(&json, ", '<0x%02X>': %d", byte, BYTE_0 + byte);
    buf_puts(&json, "}}}");
    require(!json.failed);
    return json;
}

/* Loads such a text, and frees it. */
static inline isotile_status toy_load(struct buf json, struct tokenizer **tokenizer,
                                      isotile_error *err) {
    for (size_t i = 0; i < json.size; i++)
        if (json.data[i] == '\'')
            json.data[i] = '"';
    scratch_file("tokenizer.json", json.data, json.size);
    buf_free(&json);
    return tokenizer_from_folder(scratch_path("."), tokenizer, err);
}

static inline struct tokenizer *toy_tokenizer(void) {
    isotile_error err;
    struct tokenizer *tokenizer;
    require_ok(toy_load(toy_json(), &tokenizer, &err));
    return tokenizer;
}
