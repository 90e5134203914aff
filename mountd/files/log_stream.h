/*
 * One worker's log, as a text that grows. It reads the worker's hosts in the order in which the
 * worker ran on them, with one request at a time, and only while someone reads.
 */
#pragma once

#include "../mount.h"
#include "log_text.h"

struct log_stream;

struct log_stream_listener {
    void *context;
    /* The text has grown. */
    void (*on_text)(void *context);
    /* Answers the refreshes up to this number, with 0 or an errno. */
    void (*on_refresh)(void *context, uint64_t number, int error);
    /* Whether a reader is asleep until the text grows, and so calls nothing meanwhile. */
    bool (*has_sleeper)(void *context);
};

struct log_stream *log_stream_new(struct mount *mount, const struct log_stream_listener *listener,
                                  const struct model_topology *topology,
                                  const struct model_worker *worker);
void log_stream_free(struct log_stream *stream);

/* Call this when the topology has changed. */
void log_stream_update(struct log_stream *stream, const struct model_topology *topology,
                       const struct model_worker *worker);

/* Fetches all that the worker has written by now. Returns the refresh's number, for on_refresh. */
uint64_t log_stream_refresh(struct log_stream *stream);
/* Keeps the text growing for a few more seconds. */
void log_stream_note_use(struct log_stream *stream);

struct log_text *log_stream_text(struct log_stream *stream);
/* The topology's `log-size`. */
int64_t log_stream_size(const struct log_stream *stream);
