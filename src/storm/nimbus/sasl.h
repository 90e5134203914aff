/*
 * Logs in to Nimbus with Cyrus SASL, in the handshake of Thrift's SASL transport. Storm asks for no
 * encryption, so the frames that follow are plain ones.
 */
#pragma once

#include "access.h"
#include "socket.h"

bool nimbus_sasl_is_on(const struct storm_access *access);
/* Fails as the socket's calls do. A login that is refused, or cannot begin, is FAULT_DENIED. */
bool nimbus_sasl_log_in(const struct storm_access *access, struct nimbus_socket *nimbus,
                        const char *host, int cancel_fd, msec deadline, GError **error);
