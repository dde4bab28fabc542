#include "engine/draft/governor.h"

#include <math.h>

static const double allowance = 0.005, overdraft = 1, most_credit = 8;

void governor_settle(struct governor *governor, double saved, double invested) {
    governor->credit = fmin(most_credit, governor->credit + saved - invested);
    governor->trend += 0.125 * (saved - governor->trend);
    governor->is_resting = governor->credit < -overdraft && governor->trend < 0;
}

void governor_tick(struct governor *governor) {
    governor->credit = fmin(most_credit, governor->credit + allowance);
    if (governor->is_resting && governor->credit > -overdraft / 2)
        *governor = (struct governor){governor->credit};
}
