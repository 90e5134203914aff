/* What a new topology file may not do in this cluster, and what is probably a mistake there. */
#pragma once

#include "step.h"

/* Call it before an apply's version is added. */
bool admission_check_change(const struct step *step, const struct spec *spec);
/* Call it once a command for a topology has made its change. */
bool admission_check_size(const struct step *step);
/* Call it once the step has added the file as the current version, and has placed what it can. */
void admission_warn(struct step *step);
