/*
 * The steps of a deployment that give Nimbus a topology: the new one, or the old one once the plan
 * has a refusal. A step fails with FAULT_UNAVAILABLE if it is worth another try.
 */
#pragma once

#include "deployment.h"

/* Marks the configuration, so that deployment_submit can tell this submit from anybody else's. */
bool deployment_add_token(const struct deploy_plan *plan, struct storm_submission *submission,
                          GError **error);
bool deployment_upload(struct storm_deployment *deployment, GError **error);
/* Uploads the jar if need be. Succeeds once either of the plan's topologies has the name. */
bool deployment_submit(struct storm_deployment *deployment, GError **error);

/* Writes the plan again, if there is one. A failure only makes a later mount less careful. */
void deployment_update_plan(struct storm_deployment *deployment);
