/* finish: makes a program of emitted code. It cuts off every way that cannot reach the end, notes
 * what can match the empty text, and groups the bytes into classes. */
#pragma once

#include "grammar/program.h"

/* Each key of `sets` is a struct byte_set. */
void program_finish(struct draft *draft, struct instruction *code, size_t n_instructions,
                    const struct interner *sets, struct program *program);
