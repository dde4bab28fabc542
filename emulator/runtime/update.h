/* update: task groups, and the replacement of their tasks in a finished graph. An update takes
 * effect at its end, as a whole or not at all, and for the replays that are asked for
 * afterwards. */
#pragma once

#include "task.h"

struct update;

/* Borrows the task. */
aclError update_collect(struct update *update, struct task *task);
