/* isotile's stand-in. The types are in model/core.h. */
#pragma once

#include "asc_simt.h"
