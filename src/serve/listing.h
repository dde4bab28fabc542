/* listing: what a server tells of all its models. It loads none, and keeps none from going. */
#pragma once

#include "serve/shelf.h"

/* Appends a model's entry in the list of models. */
void listing_write_model(struct shelf *shelf, size_t model, struct buf *out);

void listing_write_metrics(struct shelf *shelf, struct buf *out);
