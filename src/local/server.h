/* What the private ZooKeeper needs: Java, a configuration and a secret. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/settings.h"

/* It listens before it serves, and can leave a client that comes in between hanging. */
bool server_answers(int port);

/* The command line of a server whose configuration and data are in `folder`. */
GPtrArray *server_command(const char *folder, GError **error);
/* Before each start: writes the configuration, and clears away what would stop the start. */
bool server_prepare(const char *folder, int port, msec session_timeout, GError **error);
/* Deletes old snapshots and their logs, given one more word: how many to keep. */
GPtrArray *server_purge_command(const char *java, const char *folder);
int server_count_snapshots(const char *folder);

/* Makes the secret on first use, and returns its file's path. */
char *server_secret_file(const char *folder, GError **error);
