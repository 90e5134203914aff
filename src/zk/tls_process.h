/* Starts a daemon's topofs-tls, and exchanges the messages of tls/protocol.h with it. */
#pragma once

#include "topofs/base/settings.h"
#include "topofs/tls/protocol.h"

struct tls_process {
    char *argv[5];
    int program; /* kept open, so that an upgrade that replaces the file does no harm */
    int pidfd;   /* these two are -1 while it does not run */
    int socket;
};

/*
 * Starts it, and waits for its first news. Fails if the settings or their files are bad. The caller
 * clears `process` either way.
 */
bool tls_process_init(struct tls_process *process, const struct settings *settings,
                      struct tls_news *first, GError **error);
void tls_process_clear(struct tls_process *process);

/* Passes on a connection, after starting the program again if it has died. */
bool tls_process_send(struct tls_process *process, const struct tls_request *request, int client,
                      GError **error);
/* Call it when `socket` is readable. Returns false if the program has died. */
bool tls_process_receive(struct tls_process *process, struct tls_news *news);
