/* Says why a worker fits on no host. The caller frees each text. */
#pragma once

#include "host_fit.h"

/* What follows a host's name, as in "lacks ssd". `fit` must be a cause. */
char *no_host_describe(const struct supervisor_entry *host, const struct worker_needs *needs,
                       enum host_fit fit);
/*
 * As in "of 12 supervisors, 9 lack ssd and 3 have under 512M free". NULL if a host fits, if one
 * lacks only slots, or if none takes any worker.
 */
char *no_host_explain(const struct state *state, const struct worker_needs *needs);
/* The same, after the word that starts a `reason`. */
char *no_host_reason(const struct state *state, const struct worker_needs *needs);
