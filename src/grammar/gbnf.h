/* gbnf: grammars in llama.cpp's notation. */
#pragma once

#include "grammar/trie.h"

/* The rule `root`. The trie gives the tokens that the text names. */
struct expr *gbnf_parse(struct draft *draft, struct span text, const struct trie *trie);
