/* Moving one topology's workers off the supervisors that are draining. */
#pragma once

#include "step.h"

/* Takes the next step for one worker. Returns false if there is none, or if it has to wait. */
bool drain_advance(struct step *step);
