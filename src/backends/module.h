/* module: the parts that are loaded at run time, so that one binary runs with and without what they
 * need. A module exports one struct, isotile_NAME_module, whose first member is MODULE_BUILD: the
 * two sides share internal structs, and must have been built from the same. */
#pragma once

#include "base/error.h"

#define MODULE_EXPORT __attribute__((visibility("default")))

/* Loads libisotile-NAME.so, which then stays, since libraries leave threads and handlers behind.
 * If this build has no such module, the status is ISOTILE_ERR_NOT_FOUND. */
isotile_status module_load(const char *name, const void **module, isotile_error *err);
