/* Moving the cluster to a newer stored format. */
#pragma once

#include "step.h"

/* Refuses a topology file that needs a newer format. A private cluster is upgraded instead. */
bool format_admit_spec(struct step *step, const struct spec *spec);

/* The same for anything else. `what_needs` starts the refusal, as in "the verb signal needs". */
bool format_require_2(struct step *step, const char *what_needs);

/* The verb upgrade-format. */
bool format_upgrade(struct step *step);
