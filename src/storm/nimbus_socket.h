/* A connection to Nimbus, on which no wait lacks a deadline. One thread uses each. */
#pragma once

#include "wire/rpc.h"

struct nimbus;

/*
 * Every wait ends early once `recall_fd` is readable. A failure's message completes "Nimbus at
 * HOST ...", and its fault is FAULT_UNAVAILABLE, or FAULT_DENIED if Nimbus is secured.
 */
struct nimbus *nimbus_connect(const char *host, int port, int recall_fd, msec deadline,
                              GError **error);
void nimbus_free(struct nimbus *nimbus);
DEFINE_SCOPED(nimbus)

/* Fails as the others do for a Nimbus that is behind `security`, such as "TLS". */
bool nimbus_fail_secured(const char *security, GError **error);

/* A failure means that Nimbus lacks part of the call, and so cannot run it. */
bool nimbus_send(struct nimbus *nimbus, const struct nimbus_call *call, msec deadline,
                 GError **error);
/* Tells Nimbus that nothing more will come. Its reply can still be received. */
void nimbus_end_sending(struct nimbus *nimbus);
/* Whether a reply, or the connection's end, has come by then. */
bool nimbus_is_answering(struct nimbus *nimbus, msec deadline);
struct nimbus_reply *nimbus_receive(struct nimbus *nimbus, const struct nimbus_call *call,
                                    msec deadline, GError **error);
