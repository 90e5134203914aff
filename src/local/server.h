/* The private ZooKeeper's command lines, configuration, data folder and secret. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/settings.h"

/* Whether ZooKeeper serves yet. It listens earlier, and a client that connects then can hang. */
bool server_answers(int port);

/* Returns the command line of a server whose configuration and data are in `folder`. */
GPtrArray *server_command(const char *folder, GError **error);
/*
 * Call this before each start. It writes the configuration, and deletes logs that would block it.
 */
bool server_prepare(const char *folder, int port, msec session_timeout, GError **error);
/* Returns the command that deletes old snapshots and their logs. Append how many to keep. */
GPtrArray *server_purge_command(const char *java, const char *folder);
int server_count_snapshots(const char *folder);

/* Makes the secret on first use, and returns its file's path. */
char *server_secret_file(const char *folder, GError **error);
