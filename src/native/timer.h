/* The timer thread's work: sending the engine its monitor ticks, and delayed events when due. */
#pragma once

#include "message.h"

struct timer;

/* `messages` is the engine's mailbox. */
struct timer *timer_new(msec monitor_interval, struct mailbox *messages);
void timer_free(struct timer *timer);

/* Takes the event. None is ever canceled: the core checks that it still applies when it fires. */
void timer_arm(struct timer *timer, struct delayed_event *delayed_event);
/* Posts all that is due, and returns when more will be. */
msec timer_fire(struct timer *timer);
