/*
 * How logs and usage pass through ZooKeeper. A mount makes an ephemeral node with a request under
 * fetches/SUPERVISOR, a folder that the supervisor makes and watches. The supervisor writes the
 * answer into each node that is still at version 0, and the mount then deletes the node. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/model/log_fetch.h"

GBytes *fetch_request_encode(const struct fetch_request *request);
/* The topology's id is safe as a file name. */
struct fetch_request *fetch_request_decode(GBytes *bytes, GError **error);

/*
 * An answer is the path of its node, a line of JSON, and the text. Release 1 sends the text alone.
 * No worker can know the path, so no text can pass for a header.
 */
GBytes *fetch_answer_encode(const struct fetch_answer *answer, const char *path);
/* The answer has its own copy of the text. */
struct fetch_answer *fetch_answer_decode(GBytes *bytes, const char *path, GError **error);

/* The answer to a request for usage. It takes and gives an array of struct worker_usage. */
GBytes *fetch_usage_encode(const GArray *usage);
struct fetch_answer *fetch_usage_decode(GBytes *bytes, GError **error);

/* Limits what followers of logs cost ZooKeeper. It allows a burst of one second's worth. */
struct fetch_budget {
    int64_t bytes_per_second;
    msec ready_at; /* the next answer should wait until then */
};

/* A short answer is charged for the writes that it takes, more than for its bytes. */
void fetch_budget_charge(struct fetch_budget *budget, size_t bytes, msec now);
