/* Each stored format, decoded and encoded again. NULL if it is refused. */
#pragma once

#include "topofs/store/fetch.h"
#include "topofs/store/journal.h"

/* A record that is written with ' in place of ". */
static inline GBytes *bytes_of(const char *quoted)
{
    return g_bytes_new_take(g_strdelimit(g_strdup(quoted), "'", '"'), strlen(quoted));
}

typedef GBytes *(*recode_fn)(GBytes *bytes, GError **error);

#define DEFINE_RECODE(type)                                            \
    static inline GBytes *recode_##type(GBytes *bytes, GError **error) \
    {                                                                  \
        SCOPED(type) *record = type##_decode(bytes, error);            \
        return record ? type##_encode(record) : NULL;                  \
    }

DEFINE_RECODE(topology)
DEFINE_RECODE(assignment)
DEFINE_RECODE(endpoint_list)
DEFINE_RECODE(errors)
DEFINE_RECODE(spec)
DEFINE_RECODE(supervisor)
DEFINE_RECODE(orders)
DEFINE_RECODE(report)
DEFINE_RECODE(worker_report)
DEFINE_RECODE(journal_entry)
DEFINE_RECODE(leader_node)
DEFINE_RECODE(fetch_request)

static inline GBytes *recode_root(GBytes *bytes, GError **error)
{
    int format = 0;
    g_autofree char *cluster = root_decode(bytes, &format, error);
    return cluster ? root_encode(cluster, format) : NULL;
}

static inline GBytes *recode_fetch_answer(GBytes *bytes, GError **error)
{
    SCOPED(fetch_answer) *answer = fetch_answer_decode(bytes, "path", error);
    return answer ? fetch_answer_encode(answer, "path") : NULL;
}

static inline GBytes *recode_head(GBytes *bytes, GError **error)
{
    struct head head;
    return head_decode(bytes, &head, error) ? head_encode(&head) : NULL;
}

static inline GBytes *recode_event(GBytes *bytes, GError **error)
{
    struct event *event = event_decode(bytes, error);
    GBytes *again = event ? event_encode(event) : NULL;
    event_free(event);
    return again;
}

static inline GBytes *recode_request(GBytes *bytes, GError **error)
{
    SCOPED(command) *command = request_decode(bytes, error);
    return command ? request_encode(command) : NULL;
}
