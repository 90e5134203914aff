/* Gets one command to the leading Nimbus, at most once, through outages and changes of leader. */
#pragma once

#include "../mirror/mirror.h"
#include "session.h"

struct command_delivery {
    struct storm_own_command *own_command; /* its command has an id. An apply is sent as a kill */
    char *host;                            /* with `port`, the slot that a restart is for */
    int port;

    enum status from; /* the topology's status just before the command was sent */
};

/* Keeps trying until the session's deadline. */
bool nimbus_deliver(struct nimbus_session *session, struct command_delivery *delivery,
                    GError **error);
