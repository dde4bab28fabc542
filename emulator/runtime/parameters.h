/* parameters: what a launch must know of a kernel's parameters. */
#pragma once

#include "binary.h"

/* Fills in the binary's, within tile_try. */
void parameters_describe(struct tile_program *program, struct binary *binary);
