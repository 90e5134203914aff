/* Moving the cluster to a newer stored format. */
#pragma once

#include "step.h"

/* The verb upgrade-format. */
bool format_upgrade(struct step *step);
