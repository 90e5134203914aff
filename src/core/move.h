/* The verb move. */
#pragma once

#include "step.h"

bool move_worker(struct step *step);
