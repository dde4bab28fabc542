/* The operators. Each aclnnop/aclnn_NAME.h includes this header, except the rotary operator's. */
#ifndef ISOTILE_OPERATORS_H
#define ISOTILE_OPERATORS_H

#include "aclnnop/isotile_general.h"
#include "aclnnop/isotile_heavy.h"

#endif
