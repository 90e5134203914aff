/* What the timer thread keeps: the monitor's period, and the alarms that the leader has armed. */
#pragma once

#include "engine.h"

struct timer;

/* It posts letters to `letters`. */
struct timer *timer_new(msec monitor_interval, struct mailbox *messages);
void timer_free(struct timer *timer);

/* Takes the alarm. Nothing is ever disarmed: the core checks each again when it fires. */
void timer_arm(struct timer *timer, struct delayed_event *delayed_event);
/* Posts all that is due, and returns when more will be. */
msec timer_fire(struct timer *timer);
