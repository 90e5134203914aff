/* Turns the mirror's changes into the records of model.h, which a mount shows. */
#pragma once

#include "mirror.h"

/*
 * The first call returns a reset. Each later one returns a delta of all that has changed since, or
 * NULL if nothing has. The caller owns the update.
 */
struct update *storm_publish_changes(struct storm_mirror *mirror);
