/*
 * Sends the supervisor's reports, and repeats the last one at each heartbeat from a thread of its
 * own. So the main loop's work, and the round trips that it waits for, cannot make a heartbeat
 * late.
 */
#pragma once

#include "zk_link.h"

struct reporter;

/* Borrows the link. */
struct reporter *reporter_start(struct zk_link *link);
void reporter_stop(struct reporter *reporter);

/* Calls zk_link_report. It takes ownership of the report, and sets its clock. Each
 * heartbeat from now on makes the same renewal. */
bool reporter_send(struct reporter *reporter, struct report *report, struct renewal renewal,
                   GError **error);
/*
 * The main loop calls this to say that the last report is still true. If the calls stop for long,
 * the reporter assumes that the loop has hung, and stops the heartbeats.
 */
void reporter_confirm(struct reporter *reporter);
