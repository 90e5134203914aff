/* A thread that answers the mounts' requests for logs, so that they delay no order and no beat. */
#pragma once

#include "zk_link.h"

struct log_server;

/* Borrows the uplink. */
struct log_server *log_server_start(const struct zk_link *link);
void log_server_stop(struct log_server *server);
