/*
 * Sends the supervisor's reports, and from a thread of its own repeats the last one at each beat.
 * So no work of the supervisor's, and no round trip that it waits for, can make a beat late.
 */
#pragma once

#include "zk_link.h"

struct reporter;

/* Borrows the uplink. */
struct reporter *reporter_start(struct zk_link *link);
void reporter_stop(struct reporter *reporter);

/* As uplink_report. Takes the report, and sets its clock. */
bool reporter_send(struct reporter *reporter, struct report *report, GError **error);
/* Says that the last report is still true. Without that the beats end, since we may have hung. */
void reporter_confirm(struct reporter *reporter);
