/* Runs a worker's state machine on real processes: gives it events, and performs its actions. */
#pragma once

#include "lease.h"
#include "worker.h"

#include "topofs/keeper/worker_config.h"

#include <poll.h>

struct driver;

/* Borrows its arguments, and keeps config->report up to date. The last two may be NULL. */
struct driver *driver_new(const struct worker_config *config, const char *slot_folder,
                          int record_fd, const char *notify_socket, struct lease *lease);
void driver_free(struct driver *driver);

/* Steps the state machine, and performs the actions before it returns. */
void driver_handle(struct driver *driver, struct worker_event event);
/* Call it after SIGCHLD. */
void driver_reap(struct driver *driver);
/* Does what is due. Call it after each batch of events, and at the time that it returns. */
msec driver_run_timers(struct driver *driver);

/* The pipe of the worker's output, or -1. Each run has a new one. */
int driver_output_fd(const struct driver *driver);
/* Copies one chunk from that pipe to the log. Returns whether there was any. */
bool driver_read_output(struct driver *driver);
/* When this descriptor is writable, driver_run_timers has lines to send. It may be -1. */
int driver_journald_fd(const struct driver *driver);

/* Call driver_advance_check when this is ready. Its descriptor may be -1. */
struct pollfd driver_check_pollfd(const struct driver *driver);
void driver_advance_check(struct driver *driver);
/* Sets the address that the checks go to. */
void driver_set_host(struct driver *driver, const char *host);

/* Whether the report has changed since the last call. */
bool driver_take_report_changed(struct driver *driver);
/* Whether the worker has stopped for good, and none of its processes is left. */
bool driver_is_done(const struct driver *driver);
