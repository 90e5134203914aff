/*
 * The worker in a keeper's care: its runs, readiness, watchdog, pauses and end. The functions that
 * take news only note it or send a signal; ward_advance does what is then due.
 */
#pragma once

#include "notify.h"
#include "topofs/keeper/worker_config.h"

struct ward;

/* Borrows its arguments, and keeps the charter's report up to date. `notify_socket` may be NULL. */
struct ward *ward_new(struct worker_config *config, int record_fd, const char *notify_socket);
void ward_free(struct ward *ward);

/* Readable when there is something for ward_take_output. Each run has its own. */
int ward_output_fd(const struct ward *ward);
/* Returns whether there was any. */
bool ward_take_output(struct ward *ward);

void ward_hear(struct ward *ward, const struct notification *notification);
/* After SIGCHLD. */
void ward_reap(struct ward *ward);
void ward_set_status(struct ward *ward, enum status status);
/* Stops the worker for good. */
void ward_dismiss(struct ward *ward);

/* Returns when to call it again. */
msec ward_advance(struct ward *ward);
/* Whether the report has changed since the last call. */
bool ward_take_news(struct ward *ward);
/* Dismissed, and none of its processes is left. */
bool ward_is_gone(const struct ward *ward);
