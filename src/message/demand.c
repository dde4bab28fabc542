#include "message/demand.h"

void demands_run_named(struct demands *demands, const char *name, void (*work)(void *context),
                       void *context) {
    if (draft_try(demands->draft, work, context) == ISOTILE_OK)
        return;
    error_prefix(&demands->draft->failure, "%s", name);
    draft_throw(demands->draft);
}

struct expr *demands_add(struct demands *demands, struct expr *expr, const char *name,
                         const char *excuse) {
    struct expr *rule = expr_rule(demands->draft, expr);
    LIST_PUSH(demands->draft, demands->list, {rule, name, excuse});
    return rule;
}
