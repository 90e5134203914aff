/*
 * Keeps the log of a worker that has left this host, so that a mount can still show its end. Such
 * a retired log moves to a folder of its own, where it lasts for an hour.
 */
#pragma once

#include "state_dir.h"

#include "topofs/model/log_fetch.h"
#include "topofs/zk/zk.h"

struct log_retention;

/* Borrows the state-dir. Only the main thread may use the result. */
struct log_retention *log_retention_new(const struct state_dir *state_dir);
void log_retention_free(struct log_retention *retention);

/*
 * Retires each log whose worker none of the slots runs or is to run. If its topology has been
 * removed, all the topology's logs last only a few seconds. `zk` is NULL while it cannot be asked.
 */
void log_retention_update(struct log_retention *retention, const GPtrArray *slots, struct zk *zk);

/* Answers from the worker's log, wherever that is now. Any thread may call it. */
struct fetch_answer *log_retention_read(const struct state_dir *state_dir,
                                        const struct fetch_request *request);
