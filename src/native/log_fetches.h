/*
 * Reading workers' logs. For each read the mount creates an ephemeral node, the worker's supervisor
 * writes the log into it, and the mount deletes it. A failure here ends only that read, and never
 * detaches the session.
 */
#pragma once

#include "message.h"
#include "session.h"

struct log_fetches {
    struct session *session;
    GQueue queue;
};

void log_fetches_init(struct log_fetches *fetches, struct session *session);
void log_fetches_destroy(struct log_fetches *fetches);

/* These three only take note. log_fetches_add takes a MESSAGE_READ_LOG. */
void log_fetches_add(struct log_fetches *fetches, struct engine_message *message);
void log_fetches_cancel(struct log_fetches *fetches, uint64_t call_id);
void log_fetches_mark_changed(struct log_fetches *fetches, const char *path);

/* Takes each read as far as it can go now. `state` may be NULL while the session is detached. */
void log_fetches_advance(struct log_fetches *fetches, const struct state *state);
/* Returns when the first unanswered read times out, or NEVER. */
msec log_fetches_deadline(const struct log_fetches *fetches);
