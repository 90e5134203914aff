/*
 * The port that the private cluster's clients connect to. Java cannot be handed a socket, so any
 * local user could take the port of a ZooKeeper that is starting, and a client would then send that
 * user the secret. The relay's port is never free. A thread passes its connections on to ZooKeeper,
 * once we know that our own server has ZooKeeper's port.
 */
#pragma once

#include "topofs/base/error.h"

struct relay;

struct relay *relay_start(GError **error);
void relay_stop(struct relay *relay);
int relay_port(const struct relay *relay);

/*
 * With port 0, the relay closes new connections. After this returns, it makes no more connections
 * to the previous port.
 */
void relay_set_server(struct relay *relay, int port);
