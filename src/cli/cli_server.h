/* cli_server: the life of a command that listens, from its flags to the signal that ends it. */
#pragma once

#include "cli/command.h"
#include "serve/server.h"

/* Refuses a key that could not be sent. NULL is none. `name` is for the message. */
isotile_status cli_server_check_key(const char *key, const char *name, isotile_error *err);

/* A command's `check` for the flags of listening. */
isotile_status cli_server_check(const struct options *options, isotile_error *err);

/* That clients must send, or NULL. */
const char *cli_server_key(const struct options *options);

/* With the time, on standard error. */
void cli_server_log(const char *line);

/* Until the second, SIGINT and SIGTERM end the process. From then on they are for the two below. */
isotile_status cli_server_start(const struct options *options, const struct site *site,
                                struct server **server, isotile_error *err);
void cli_server_open(struct server *server, void *subject);

/* Returns false at a signal. */
bool cli_server_rest(double seconds);

/* Lets running replies finish, until the time is up or a second signal comes. */
void cli_server_drain(struct server *server, double seconds);
