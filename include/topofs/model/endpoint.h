/* The lines of `endpoints`, which a mount shows and a supervisor copies for its workers. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Appends "HOST:PORT\n". An IPv6 address goes in brackets. */
void endpoint_append(GString *out, const char *host, int64_t port);
