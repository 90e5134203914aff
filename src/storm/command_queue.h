/* Commands from when the mount hands them over until they are answered. One thread owns it. */
#pragma once

#include "follower.h"
#include "nimbus_call.h"

struct storm_desk {
    struct storm_follower *follower;
    struct mailbox *updates;
    struct mailbox *returns;      /* of errands that have ended */
    GQueue jobs;                  /* oldest first */
    int errands;                  /* of commands, under way */
    struct storm_errand *inquiry; /* after a topology's components, or NULL */
    char *inquiry_failure;        /* the last that was logged */
    msec hopeless; /* when an outage will have lasted so long that no command waits, or NEVER */
};

void storm_desk_init(struct storm_desk *desk, struct storm_follower *follower,
                     struct mailbox *updates);
/* Waits for its errands, and answers nothing more. */
void storm_desk_clear(struct storm_desk *desk);

/* Takes the command. */
void storm_desk_add(struct storm_desk *desk, uint64_t ticket, struct command *command,
                    msec deadline);
void storm_desk_cancel(struct storm_desk *desk, uint64_t ticket);

/* Takes in the errands that `returns` holds. */
void storm_desk_collect(struct storm_desk *desk);
/* Starts what can start, and reads results back. Fails as the follower does. */
bool storm_desk_serve(struct storm_desk *desk, GError **error);
/*
 * Answers the commands that can wait no longer, and gives the next deadline. `outage` is why none
 * can be sent, or NULL.
 */
msec storm_desk_expire(struct storm_desk *desk, const char *outage);

/* Posts what has changed in the mirror. */
void storm_desk_publish(struct storm_desk *desk);
