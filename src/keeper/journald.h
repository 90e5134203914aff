/*
 * Sends each line of a worker's log to the host's journald, in its native protocol. Nothing here
 * makes the worker wait: lines queue in a small backlog, and past that they are dropped and
 * counted.
 */
#pragma once

#include "topofs/keeper/worker_config.h"

struct journald;

struct journald *journald_new(const struct worker_config *config);
/* Gives journald a moment to take the backlog. */
void journald_free(struct journald *journald);

/* Only queues the bytes. */
void journald_add(struct journald *journald, const char *bytes, size_t length);
/* Sends some lines. Returns when to call it again, if its descriptor is not writable before. */
msec journald_send(struct journald *journald);
/* The descriptor to poll for writing, or -1. */
int journald_fd(const struct journald *journald);
