/* The verb `signal`. A signal stays in the assignment, and so in the orders, until it is sent. */
#pragma once

#include "step.h"

bool signals_send(struct step *step);
/* A stage of the monitor: drops the signals that their supervisors have seen, or never will. */
bool signals_forget_sent(struct step *step);
