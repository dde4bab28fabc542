/* family: how each family of byte-level tokenizers prepares its text, for the files that only name
 * their family. The names are those of GGUF's tokenizer.ggml.pre. */
#pragma once

#include "text/load/builder.h"

struct family;

/* NULL if the name is unknown. */
const struct family *family_find(const char *name);

/* Whether the family's models begin a text with BOS, for a file that does not say. */
bool family_adds_bos(const struct family *family);

/* Sets the normalizer, the splitter and the decoding. */
isotile_status family_apply(const struct family *family, bool add_prefix_space,
                            struct builder *builder);
