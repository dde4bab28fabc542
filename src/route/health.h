/* health: a thread that asks one member for its status, for as long as it has any use.
 *
 * A member is down once it refuses a connection, leaves three checks in a row unanswered, or has
 * had sequences but no step for the stall time. Two good checks bring it back, or one if it has
 * restarted. */
#pragma once

/* Takes a struct member. */
void *health_main(void *member);
