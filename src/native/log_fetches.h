/*
 * A thread that takes requests for logs to their supervisors, as store/fetch.h says, and posts the
 * answers to the mount. It shares the engine's connection, and has one call on it at a time, so no
 * number of readers can hold up a command. A failure here ends only the requests that it hits.
 */
#pragma once

#include "topofs/model/backend.h"
#include "topofs/zk/zk.h"

struct log_fetches;

struct log_fetches *log_fetches_new(struct mailbox *updates);
void log_fetches_start(struct log_fetches *fetches, struct zk *zk);
/* Stop it before closing the connection, and free it after. */
void log_fetches_stop(struct log_fetches *fetches);
void log_fetches_free(struct log_fetches *fetches);

/* These three only post a message, so any thread may call them. */
void log_fetches_add(struct log_fetches *fetches, uint64_t call_id, const char *supervisor,
                     const struct fetch_request *request);
void log_fetches_cancel(struct log_fetches *fetches, uint64_t call_id);
/* Returns true if the notice concerns nobody else. */
bool log_fetches_notice(struct log_fetches *fetches, enum zk_notice notice, const char *path);
