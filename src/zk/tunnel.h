/*
 * TLS for a client library that has none. The library is given a port on loopback for each address
 * of each server, so it chooses and changes servers as it does in plain text. A thread accepts its
 * connections there, and hands them to topofs-tls.
 *
 * The daemon holds these ports itself, so nobody can take one and be sent the secret. Whoever
 * connects would borrow the certificate, so the thread drops all but the daemon's own connections.
 */
#pragma once

#include "source.h"
#include "topofs/zk/zk.h"

struct tunnel;

/* `source` and `settings` outlive it. Its thread posts ZK_TLS_CHANGED. */
struct tunnel *tunnel_open(const struct zk_source *source, const struct settings *settings,
                           zk_notice_fn on_notice, void *context, GError **error);
void tunnel_close(struct tunnel *tunnel);

/*
 * Takes an array of struct zk_address, and returns one with the addresses that lead to those. It
 * closes the ports that it returned before, so the library must be done with them.
 */
GArray *tunnel_route(struct tunnel *tunnel, const GArray *addresses, GError **error);

struct zk_tls tunnel_describe(struct tunnel *tunnel);
