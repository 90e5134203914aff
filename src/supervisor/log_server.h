/*
 * A thread that answers the mounts' requests for workers' logs and usage. Because it is a thread of
 * its own, a log delays no order and no heartbeat.
 */
#pragma once

#include "zk_link.h"

struct log_server;

/* Borrows the link. */
struct log_server *log_server_start(const struct zk_link *link);
void log_server_stop(struct log_server *server);
