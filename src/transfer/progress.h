/* Tells the daemon how far the program's one job has come. Silence is what it takes for a stall. */
#pragma once

#include "protocol.h"

void progress_open(int fd, msec stall_timeout);
void progress_set_total(int64_t total);
/* What is done never passes the total. */
void progress_set_done(int64_t done);
void progress_add(int64_t bytes);
/* For work that moves but adds no bytes, such as listing a folder. */
void progress_note(void);

struct progress_record progress_current(void);
/* How long the job may still go without progress. */
msec progress_time_left(void);
