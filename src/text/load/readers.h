/* readers: the files of a Hugging Face folder that describe a tokenizer.
 * Each fills in a builder from a file's content. The caller adds the path to errors. */
#pragma once

#include "base/json.h"
#include "text/load/builder.h"

isotile_status read_tokenizer_json(struct builder *builder, const struct buf *text);

/* The stages around the model in tokenizer.json: normalizer, pre_tokenizer, post_processor and
 * decoder. */
isotile_status read_pipeline(struct builder *builder, const json_t *root);

/* vocab.json, and then merges.txt. */
isotile_status read_vocab_json(struct builder *builder, const struct buf *text);
isotile_status read_merges_txt(struct builder *builder, const struct buf *text);

/* tokenizer.model. `prefix` says where a space goes first, if the model asks for one at all. */
isotile_status read_sentencepiece(struct builder *builder, const struct buf *bytes,
                                  enum split_prefix prefix, int32_t *eos);
