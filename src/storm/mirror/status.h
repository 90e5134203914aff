/*
 * Follows a topology's status, and makes an event of each change. Storm does not record who made a
 * change, so an event names a user only if a command of this mount's explains it.
 */
#pragma once

#include "mirror.h"

void storm_status_record_submit(struct storm_mirror *mirror, const struct storm_topology *topology);
void storm_status_record_removal(struct storm_mirror *mirror, struct storm_topology *topology);
/* The topology takes ownership of `base`. `written` is its node's time, on ZooKeeper's clock. */
void storm_status_put_base(struct storm_mirror *mirror, struct storm_topology *topology,
                           struct storm_base *base, msec written);

/*
 * Makes the event of a command that Nimbus has accepted, unless we have already seen its change.
 * `from` is the status that the topology had when the command was sent.
 */
void storm_status_record_command(struct storm_mirror *mirror, struct storm_own_command *own_command,
                                 enum status from);
/* Does the same when we cannot read the result from ZooKeeper, and also sets the new status. */
void storm_status_assume_command(struct storm_mirror *mirror, struct storm_own_command *own_command,
                                 enum status from);

/* Those two are for the verbs that this accepts. The next makes the event of any other. */
bool storm_status_follows_verb(enum verb verb);
void storm_status_record_other(struct storm_mirror *mirror, const struct command *command);
/* Makes the event that ends an apply which had begun to replace a topology. It leaves out the
 * cause, since Nimbus's words may quote the configuration. */
void storm_status_record_apply(struct storm_mirror *mirror, const struct command *command,
                               const char *result);
