/* The supervisor's end of the socket to one keeper. keeper.h describes the protocol. */
#pragma once

#include "main_loop.h"

#include "topofs/base/error.h"

struct keeper_client {
    int socket;
    guint watch;
    const char *last_command; /* that was sent, or NULL */
    msec unread_since;        /* when a ping first found our packets unread, or NEVER */
    bool stalled;             /* the keeper has left them unread for too long */
};

/* Makes the socket that a new keeper will accept on. Returns -1 with errno set on failure. */
int keeper_client_make_listener(const char *slot_folder);

/* The main loop then calls `on_readable`. Returns NULL with errno set if no keeper listens. */
struct keeper_client *keeper_client_connect(const char *slot_folder, GUnixFDSourceFunc on_readable,
                                            void *context);
/* The keeper runs on. */
void keeper_client_free(struct keeper_client *client);

/* Sends a static string, unless it was the last one sent. Never blocks: call it again to retry. */
void keeper_client_send(struct keeper_client *client, const char *command);
/* Sets `*packet` if one is waiting. Returns false once the keeper has closed the socket. */
bool keeper_client_receive(struct keeper_client *client, GBytes **packet);
/* Updates `stalled` by whether the keeper has read the last ping, and sends the next. */
void keeper_client_ping(struct keeper_client *client);
