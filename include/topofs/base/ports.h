/* TCP ports on 127.0.0.1. A function that returns a socket returns -1 on failure. */
#pragma once

#include "topofs/base/error.h"

#include <sys/types.h>

/* Listens on a free port. */
int port_listen(int *port, GError **error);
/* Finds a free port for another program to listen on, and keeps the kernel from handing it out. */
int port_reserve(int *port, GError **error);
/*
 * Returns whether a process of our own user listens on a reserved port. If so, nobody else can
 * listen there later, for as long as the reservation is open.
 */
bool port_secure(int reservation, int port);

/* The socket does not block, and may still be connecting. */
int port_connect(int port);

/* Whether the other end of an accepted connection is one of our own descriptors. */
bool port_peer_is_this_process(int connection);
/* Whether that end is a socket of this user's. */
bool port_peer_is_user(int connection, uid_t user);
