/* tool_blame: finds the tool, and the field of it, that made a template fail.
 * Tools are otherwise checked only as far as all templates need, since many print any JSON. */
#pragma once

#include "jinja/jinja.h"

/* For a job that has failed with ISOTILE_ERR_TEMPLATE and `err`. If one of its tools is the cause,
 * the message then begins with that tool's path. It changes the job's variables. */
isotile_status tool_blame(const struct jinja_job *job, isotile_error *err);
