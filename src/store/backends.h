/* backends: the kinds of store. Private to this layer. */
#pragma once

#include "store/store.h"

isotile_status folder_store_open(const struct store_options *options, struct store **store,
                                 isotile_error *err);
isotile_status redis_store_open(const struct store_options *options, struct store **store,
                                isotile_error *err);
