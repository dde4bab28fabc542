/* download: brings the content of one file into the cache as a blob.
 * A blob gets its name only once it is whole, checked and on the disk. What a broken connection or
 * a cancellation leaves is kept aside and resumed; what is wrong or fills the disk is removed. */
#pragma once

#include "hub/cache.h"
#include "hub/hub.h"
#include "hub/remote.h"

/* How many more bytes the file will take on the disk. */
uint64_t download_missing_bytes(const struct cache *cache, const struct remote_file *file);

/* Waits for another process that is fetching the same blob. With `request->refresh`, a blob that is
 * there already is checked, and replaced if it is damaged. */
isotile_status download_blob(const struct hub_request *request, const struct remote *remote,
                             const struct cache *cache, const struct remote_file *file,
                             isotile_error *err);
