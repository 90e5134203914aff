/* A TCP connection to Nimbus. Every wait has a deadline. Only one thread uses a connection. */
#pragma once

#include "../wire/rpc.h"

struct nimbus_socket;

/*
 * Every wait ends early once `cancel_fd` is readable. A failure's message continues the words
 * "Nimbus at HOST". Its fault is FAULT_UNAVAILABLE, or FAULT_DENIED if Nimbus is secured.
 */
struct nimbus_socket *nimbus_socket_connect(const char *host, int port, int cancel_fd,
                                            msec deadline, GError **error);
void nimbus_socket_free(struct nimbus_socket *nimbus);
DEFINE_SCOPED(nimbus_socket)

/* Sets the error for a Nimbus that serves only TLS. Returns false. */
bool nimbus_socket_fail_tls(GError **error);

/* After a failure Nimbus lacks some of the bytes, and so cannot run a request in them. */
bool nimbus_socket_send(struct nimbus_socket *nimbus, GBytes *bytes, msec deadline, GError **error);
/* Tells Nimbus that nothing more will come. Its reply can still be received. */
void nimbus_socket_shutdown(struct nimbus_socket *nimbus);
/* Returns whether a reply, or the end of the connection, has come by the deadline. */
bool nimbus_socket_wait_readable(struct nimbus_socket *nimbus, msec deadline);
bool nimbus_socket_read(struct nimbus_socket *nimbus, void *bytes, size_t size, msec deadline,
                        GError **error);
struct nimbus_reply *nimbus_socket_receive(struct nimbus_socket *nimbus,
                                           const struct nimbus_request *request, msec deadline,
                                           GError **error);
