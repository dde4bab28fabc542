/* turn: the messages of a translation, built from a dialect's items or blocks in their order. */
#pragma once

#include "serve/dialect/translation.h"

void turn_begin(struct translation *translation, const char *role, const struct node *origin);
void turn_end(struct translation *translation);

/* Removes the last message. Nothing more is added to the one before. */
void turn_take_back(struct translation *translation);

size_t turn_count(const struct translation *translation);

/* Whether there is a last message, and it has this role; or has any text; or any calls. */
bool turn_is(const struct translation *translation, const char *role);
bool turn_has_text(const struct translation *translation);
bool turn_has_calls(const struct translation *translation);

/* Refuses a message that has images or audio beside its content, as Ollama's clients send them. */
bool turn_check_message(const struct node *message);

/* These check that the node is a string. */
bool turn_add_text(struct translation *translation, const struct node *text);
bool turn_add_thought(struct translation *translation, const struct node *text);

/* Takes a string, or an array whose items it gives to `read_part`. */
bool turn_add_content(struct translation *translation, const struct node *content,
                      node_fn *read_part);

/* Takes over the name and the arguments, which came from `origin`. */
void turn_add_call(struct translation *translation, const struct node *id, json_t *name,
                   json_t *arguments, const struct node *origin);

/* Begins the message with a tool's result. */
bool turn_begin_result(struct translation *translation, const struct node *id,
                       const struct node *origin);
