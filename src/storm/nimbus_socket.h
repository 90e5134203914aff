/* A connection to Nimbus, on which no wait lacks a deadline. One thread uses each. */
#pragma once

#include "wire/rpc.h"

struct nimbus_socket;

/*
 * Every wait ends early once `recall_fd` is readable. A failure's message completes "Nimbus at
 * HOST ...", and its fault is FAULT_UNAVAILABLE, or FAULT_DENIED if Nimbus is secured.
 */
struct nimbus_socket *nimbus_socket_connect(const char *host, int port, int cancel_fd,
                                            msec deadline, GError **error);
void nimbus_socket_free(struct nimbus_socket *nimbus);
DEFINE_SCOPED(nimbus_socket)

/* Fails as the others do for a Nimbus that is behind `security`, such as "TLS". */
bool nimbus_socket_fail_secured(const char *security, GError **error);

/* A failure means that Nimbus lacks part of the call, and so cannot run it. */
bool nimbus_socket_send(struct nimbus_socket *nimbus, const struct nimbus_request *request,
                        msec deadline, GError **error);
/* Tells Nimbus that nothing more will come. Its reply can still be received. */
void nimbus_socket_shutdown(struct nimbus_socket *nimbus);
/* Whether a reply, or the connection's end, has come by then. */
bool nimbus_socket_wait_readable(struct nimbus_socket *nimbus, msec deadline);
struct nimbus_reply *nimbus_socket_receive(struct nimbus_socket *nimbus,
                                           const struct nimbus_request *request, msec deadline,
                                           GError **error);
