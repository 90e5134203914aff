/*
 * The private cluster's port. Java cannot be handed a socket, so any local user can take the port
 * of a ZooKeeper that is starting, and a client would send that user the secret. This port is never
 * free. A thread passes its connections on, once the server's own port is known to be the server's.
 */
#pragma once

#include "topofs/base/error.h"

struct relay;

struct relay *relay_start(GError **error);
void relay_stop(struct relay *relay);
int relay_port(const struct relay *relay);

/* With 0, new connections are closed. On return, none is being made to the earlier port. */
void relay_set_server(struct relay *relay, int port);
