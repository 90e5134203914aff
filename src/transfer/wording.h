/* The words that a transfer's failures share. */
#pragma once

#include "topofs/transfer/transfer.h"

/* Text returned by value, for use within one expression. */
struct shown_name {
    char text[200];
};

/* Escaped, and with its middle left out if it is long, so that a cut message keeps its cause. */
struct shown_name show_path(const char *path);
/* The same, without the user, the password and the query, which is the secret of a signed URL. */
struct shown_name show_url(const char *url);

/* What a job's messages start with, such as "inbox/web" or "store /srv/x". The caller frees it. */
char *transfer_subject(const struct transfer_job *job);
void transfer_set_stalled(GError **error, enum transfer_kind kind, msec timeout);

/* Like fail_errno, with the fault and the mend that fit a full disk or a refusal. */
void fault_set_io(GError **error, const char *action, const char *path);
#define fail_io(...) (fault_set_io(__VA_ARGS__), fault_false())

#define MISSING_OBJECT "it has no object %s: check that all hosts use one store, and deploy again"
