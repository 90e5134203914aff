/*
 * A connection to the leading Nimbus, which is made when it is first needed. One thread uses it.
 *
 * FAULT_UNAVAILABLE always means that Nimbus did nothing. It is the only fault after which a caller
 * may try again, so that no command runs twice. A failure's message names the Nimbus.
 */
#pragma once

#include "access.h"
#include "socket.h"
#include "topofs/base/mailbox.h"

/* The caller sets the first three, and may move the deadline. */
struct nimbus_session {
    const struct storm_access *access;
    struct mailbox *cancel; /* every wait ends once it has a message */
    msec deadline;

    struct storm_leader *leader; /* NULL until one has been found */
    struct nimbus_socket *socket;
};

/* The next call finds the leader afresh. */
void nimbus_session_close(struct nimbus_session *session);
#define NIMBUS_SESSION __attribute__((cleanup(nimbus_session_close))) struct nimbus_session

bool nimbus_session_is_canceled(const struct nimbus_session *session);
bool nimbus_session_must_give_up(const struct nimbus_session *session);
/* Puts "Nimbus at HOST:PORT " before the error's message, and returns false. */
bool nimbus_session_name_in_error(const struct nimbus_session *session, GError **error);

/* These three free the request. The first sends one that changes nothing. */
struct nimbus_reply *nimbus_ask(struct nimbus_session *session, struct nimbus_request *request,
                                GError **error);
/* The same, but a refusal is a failure too: FAULT_NOT_FOUND if what it is about is absent. */
struct nimbus_reply *nimbus_get(struct nimbus_session *session, struct nimbus_request *request,
                                GError **error);
/* Sends a request that changes something. If no reply comes, it fails with FAULT_IN_DOUBT. */
struct nimbus_reply *nimbus_tell(struct nimbus_session *session, struct nimbus_request *request,
                                 GError **error);
/* A frozen Nimbus would run a request whenever it woke, so this checks that it answers now. */
bool nimbus_probe(struct nimbus_session *session, GError **error);
