/* The verbs that replace running workers: apply, rollback and restart. */
#pragma once

#include "step.h"

bool deploy_apply(struct step *step);
bool deploy_rollback(struct step *step);
bool deploy_restart(struct step *step);
