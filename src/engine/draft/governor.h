/* governor: stops the drafting where it does not pay, and lets it try again now and then.
 *
 * It keeps an account of the time that drafting has saved over plain steps, counted in such steps.
 * Drafting goes on while the account is in credit or its last steps gained. Every step adds a small
 * allowance, which is therefore all that a useless drafter costs in the long run. A zeroed struct
 * has a new account. */
#pragma once

#include "base/util.h"

struct governor {
    double credit;
    double trend; /* of the savings */
    bool is_resting;
};

/* For a step that was drafted for. `invested` is what the drafter spent on catching up, which pays
 * only later. */
void governor_settle(struct governor *governor, double saved, double invested);

/* For each step of decoding. */
void governor_tick(struct governor *governor);
