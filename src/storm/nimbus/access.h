/* How a mount reaches a Storm cluster. It is fixed once the first load has ended. */
#pragma once

#include "topofs/zk/zk.h"

struct storm_access {
    const struct settings *settings;
    struct zk *zk; /* NULL if the mount works from Nimbus alone */
    const char
        *source;  /* for messages, and to tell this cluster's files in state-dir from others' */
    char *secret; /* from nimbus-secret-file, or NULL */
};
