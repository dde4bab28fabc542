#include "serve/dialect/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node node_member(const struct node *object, const char *key) {
    struct node node = {json_member(object->json, key), object->fault};
    size_t n = strlen(object->path);
    memcpy(node.path, object->path, n);
    snprintf(node.path + n, sizeof node.path - n, "%s%s", n ? "." : "", key);
    return node;
}

struct node node_item(const struct node *array, size_t index) {
    struct node node = *array;
    size_t n = strlen(node.path);
    node.json = json_array_get(array->json, index);
    snprintf(node.path + n, sizeof node.path - n, "[%zu]", index);
    return node;
}

bool node_has_type(const struct node *node, const char *type) {
    return json_is_word(json_member(node->json, "type"), type);
}

bool node_must_be(const struct node *node, const char *wanted) {
    if (!node->json)
        return fault_set(node->fault, HTTP_BAD_REQUEST, node->path, "missing_required_parameter",
                         "`%s` is missing; it must be %s", node->path, wanted);
    char *found = json_to_text(node->json, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    if (!found)
        return fault_no_memory(node->fault);
    (void)fault_invalid(node->fault, node->path, "`%s` must be %s, but is %.60s", node->path,
                        wanted, found);
    free(found);
    return false;
}

bool node_refuse(const struct node *node, const char *why) {
    const char *type = json_string_value(json_member(node->json, "type"));
    return fault_set(node->fault, HTTP_BAD_REQUEST, node->path, "unsupported_parameter",
                     "`%s`%s%.60s%s is not supported: %s", node->path,
                     type ? ", of the type \"" : "", type ? type : "", type ? "\"," : "", why);
}

bool node_check_object(const struct node *node) {
    return json_is_object(node->json) || node_must_be(node, "an object");
}

bool node_check_string(const struct node *node) {
    return json_is_string(node->json) || node_must_be(node, "a string");
}

bool node_check_name(const struct node *node) {
    return (json_is_c_string(node->json) && json_string_length(node->json) > 0) ||
           node_must_be(node, "a string that is not empty, without NUL");
}

bool node_check_flag(const struct node *node) {
    return !node->json || json_is_boolean(node->json) || node_must_be(node, "true or false");
}

bool node_check_word(const struct node *node, const char *words) {
    const char *given = json_string_value(node->json);
    for (const char *word = words; given && *word; word += strspn(word, ", ")) {
        size_t n = strcspn(word, ",");
        if (n == json_string_length(node->json) && memcmp(word, given, n) == 0)
            return true;
        word += n;
    }
    char wanted[128];
    snprintf(wanted, sizeof wanted, "%s%s", strchr(words, ',') ? "one of " : "", words);
    return !node->json || node_must_be(node, wanted);
}
