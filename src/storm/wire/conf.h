/* Shows and edits a topology's configuration, a JSON object. Pure. The caller frees each result. */
#pragma once

#include "topofs/base/error.h"

/* Returns the lines of `config`: each key, in order, and its value as JSON. */
char *storm_conf_describe(const char *conf, GError **error);
/* `keys` ends with NULL. */
char *storm_conf_without(const char *conf, const char *const *keys, GError **error);
/* Sets one key to a text that needs no escaping. */
char *storm_conf_with(const char *conf, const char *key, const char *text, GError **error);
/*
 * Turns what Nimbus has stored into what a submit takes. It gets `workers`, but unless that count
 * `is_exact`, only if it is more than the stored one.
 */
char *storm_conf_for_submit(const char *conf, int workers, bool is_exact, GError **error);
