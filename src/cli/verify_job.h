/* verify_job: the requests that `isotile verify` runs, and the digest of all that they give. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

enum {
    N_VERIFY_JOBS = 6,
    VERIFY_MAX_TOKENS = 264 /* of the longest job, its reply included */
};

/* How the jobs are put to an engine. */
enum verify_manner {
    ONE_BY_ONE,
    FIRST_ONLY, /* the first job is tiny, for engines that are slow */
    TOGETHER,
    IN_A_CROWD, /* together, among other requests, of which some are cancelled */
    TWICE       /* the second time counts, and has the prefix cache */
};

/* Writes a digest for each job that it runs. */
isotile_status verify_run_jobs(isotile_engine *engine, enum verify_manner manner,
                               struct digest digests[N_VERIFY_JOBS], isotile_error *err);

/* One more job, whose reply repeats itself with some surprises, whatever the model. N-gram drafts
 * are therefore both accepted and rejected. */
isotile_status verify_run_echo(isotile_engine *engine, struct digest *digest, isotile_error *err);
