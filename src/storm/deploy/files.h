/* Moves a topology's jar and description between Nimbus and a deployment's folder. */
#pragma once

#include "../nimbus/session.h"
#include "folder.h"

/* Each chunk of a jar gets the session a new command-timeout. */

/* Returns where Nimbus has put the jar, which the caller frees. Only the leader takes one. */
char *storm_upload_jar(struct nimbus_session *session, const struct deploy_folder *folder,
                       const char *file, GError **error);
/* Returns what would submit a running topology again. Its jar goes to OLD_JAR. */
struct storm_submission *storm_download_topology(struct nimbus_session *session,
                                                 const struct deploy_folder *folder, const char *id,
                                                 const struct storm_base *base, GError **error);
