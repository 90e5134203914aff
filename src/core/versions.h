/* A topology's list of versions. */
#pragma once

#include "step.h"

/*
 * Each adds a version for the step's event, and makes it current. The first takes ownership of
 * `spec`, and the version runs the command's files. The second's runs those of `target`.
 */
struct version *versions_add_submitted(struct step *step, struct spec *spec);
struct version *versions_add_restored(struct step *step, const struct version *target);

/* A rollback undoes the counts that a file set, but not those that an operator set since. */
void versions_keep_operators_counts(struct step *step, const struct spec *restored);

/* Marks the first version as done once its workers are stable. Returns whether it did. */
bool versions_finish_first(struct step *step);

/* The number of the last version that is known to work, or else of the current one. */
int versions_known_good(const struct topology *topology);
/*
 * The number of the version for a worker that has no placement yet. That is the current version if
 * every worker runs it and it has not failed, and otherwise the last one that is known to work.
 * While canaries are on trial, it is the current one only if one of them is missing.
 * `entry` is NULL for a submit.
 */
int versions_pick_for_new_worker(const struct topology_entry *entry,
                                 const struct topology *topology,
                                 const struct assignment *assignment);
/* Takes the counts that the file changes. Returns whether it changes any. */
bool versions_apply_file_counts(struct step *step, const struct spec *spec);
