/* toy_model: a folder with a two-layer model of random weights, around the toy tokenizer. */
#pragma once

#include "text/toy.h"

#include <stdio.h>

enum {
    TOY_CONTEXT = 400
};

struct toy_weights {
    struct buf header, data;
    uint64_t seed;
};

static inline void toy_tensor(struct toy_weights *file, int layer, const char *name, size_t n_rows,
                              size_t n_columns) {
    size_t start = file->data.size;
    for (size_t i = 0; i < max_size(1, n_rows) * n_columns; i++) {
        float value = random_float(&file->seed) / 3 + (n_rows ? 0.0f : 1.0f);
        buf_append(&file->data, &value, sizeof value);
    }
    buf_puts(&file->header, start ? ",\"model." : "{\"model.");
    if (layer >= 0)
        buf_printf(&file->header, "layers.%d.", layer);
    buf_printf(&file->header, "%s.weight\":{\"dtype\":\"F32\",\"shape\":[", name);
    if (n_rows)
        buf_printf(&file->header, "%zu,", n_rows);
    buf_printf(&file->header, "%zu],\"data_offsets\":[%zu,%zu]}", n_columns, start,
               file->data.size);
}

static inline const char *toy_model(void) {
    static const char config[] =
        "{\"model_type\": \"llama\", \"hidden_size\": 24, \"intermediate_size\": 40,"
        " \"num_hidden_layers\": 2, \"num_attention_heads\": 4, \"num_key_value_heads\": 2,"
        " \"vocab_size\": 267, \"max_position_embeddings\": 400, \"tie_word_embeddings\": true,"
        " \"eos_token_id\": 2}";
    struct toy_weights file = {.seed = 1};
    toy_tensor(&file, -1, "embed_tokens", TOY_SIZE, 24);
    toy_tensor(&file, -1, "norm", 0, 24);
    for (int layer = 0; layer < 2; layer++) {
        toy_tensor(&file, layer, "input_layernorm", 0, 24);
        toy_tensor(&file, layer, "self_attn.q_proj", 24, 24);
        toy_tensor(&file, layer, "self_attn.k_proj", 12, 24);
        toy_tensor(&file, layer, "self_attn.v_proj", 12, 24);
        toy_tensor(&file, layer, "self_attn.o_proj", 24, 24);
        toy_tensor(&file, layer, "post_attention_layernorm", 0, 24);
        toy_tensor(&file, layer, "mlp.gate_proj", 40, 24);
        toy_tensor(&file, layer, "mlp.up_proj", 40, 24);
        toy_tensor(&file, layer, "mlp.down_proj", 24, 40);
    }
    buf_putc(&file.header, '}');
    struct buf whole = {0};
    uint64_t header_bytes = file.header.size;
    buf_append(&whole, &header_bytes, sizeof header_bytes);
    buf_append(&whole, file.header.data, file.header.size);
    buf_append(&whole, file.data.data, file.data.size);
    scratch_file("model.safetensors", whole.data, whole.size);
    scratch_file("config.json", config, strlen(config));
    buf_free(&whole);
    buf_free(&file.header);
    buf_free(&file.data);
    tokenizer_destroy(toy_tokenizer()); /* leaves its file */
    return scratch_path(".");
}

static inline isotile_engine *toy_engine(isotile_engine_options options) {
    isotile_error err;
    isotile_engine *engine;
    options.size = sizeof options;
    require_ok(isotile_engine_open(toy_model(), &options, &engine, &err));
    return engine;
}
