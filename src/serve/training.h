/* training: the routes by which a trainer pauses a model and replaces its weights. */
#pragma once

#include "serve/exchange.h"

enum MHD_Result training_pause(struct exchange *exchange);
enum MHD_Result training_resume(struct exchange *exchange);
enum MHD_Result training_is_paused(struct exchange *exchange);
enum MHD_Result training_update(struct exchange *exchange);
