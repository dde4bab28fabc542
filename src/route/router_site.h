/* router_site: what `isotile route` answers. */
#pragma once

#include "serve/server.h"

/* Its subject is a cluster. */
extern const struct site router_site;
