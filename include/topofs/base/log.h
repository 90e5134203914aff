/*
 * The process's log, on stderr or in syslog. Each message is escaped to one line. Any thread may
 * log.
 */
#pragma once

#include <glib.h>

/* Call before any thread starts. `program` must outlive the process's logging. */
void log_open(const char *program);
void log_to_syslog(void);

void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_error(const char *format, ...) G_GNUC_PRINTF(1, 2);
