/* node: a value in a client's request, with its path, by which errors name it. */
#pragma once

#include "base/json.h"
#include "serve/fault.h"

struct node {
    json_t *json; /* borrowed; NULL if the value is absent or null */
    struct fault *fault;
    char path[FAULT_PARAM_BYTES];
};

struct node node_member(const struct node *object, const char *key);
struct node node_item(const struct node *array, size_t index);

/* Whether it is an object whose `type` is this. */
bool node_has_type(const struct node *node, const char *type);

/* These set the fault and yield false. The second says that the node, or its `type` if it has one,
 * is not supported, and goes on with `why`. */
bool node_must_be(const struct node *node, const char *wanted);
bool node_refuse(const struct node *node, const char *why);

/* These tell whether the value is such, and else set the fault. A name is not empty. */
bool node_check_object(const struct node *node);
bool node_check_string(const struct node *node);
bool node_check_name(const struct node *node);

/* These also let it be absent. The second takes words that are parted by ", ". */
bool node_check_flag(const struct node *node);
bool node_check_word(const struct node *node, const char *words);
