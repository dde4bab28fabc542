/* report: the state of a cluster, for people and for Prometheus. Any thread may call these
 * functions. */
#pragma once

#include "route/cluster.h"

void report_members(struct cluster *cluster, struct buf *out);
void report_metrics(struct cluster *cluster, struct buf *out);
