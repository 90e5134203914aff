/* Turns what the reports say of single workers into events, and into `errors`. */
#pragma once

#include "step.h"

/* Records one worker's exits, or some changes of readiness. Returns false if there are none. */
bool worker_events_record(struct step *step);
