/* submit: the way of a task onto a stream. It implements npu_enqueue. */
#pragma once

#include "stream.h"

/* Checks the task and queues it, or gives it to the stream's capture or task update. It takes over
 * the reference, also if it fails, and may drop the lock meanwhile. */
aclError submit_task(aclrtStream handle, enum stream_use use, struct task *task);
