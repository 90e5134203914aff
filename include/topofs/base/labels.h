/*
 * A host's labels, as in "ssd zone=a", and the selectors that choose hosts by them, as in
 * "ssd zone=a,b !gpu". Both are kept as text: in lower case, with one space between words. NULL is
 * the same as an empty text. The caller frees every text that is returned. Pure.
 */
#pragma once

#include "topofs/base/error.h"

/* Reads the setting `labels`. Returns NULL only on failure. */
char *labels_parse(const char *text, GError **error);
/* Adds the two that every host has. */
char *labels_add_builtin(const char *labels, const char *id, const char *arch);
/* NULL if the host lacks the key. A word has an empty value. */
char *labels_value(const char *labels, const char *key);
/* Reads one key, as `spread` names it. */
char *labels_parse_key(const char *text, GError **error);

/* Reads the key `where`. Returns NULL only on failure. */
char *selector_parse(const char *text, GError **error);
bool selector_matches(const char *selector, const char *labels);
/* The first term that does not hold, or NULL. */
char *selector_failed_term(const char *selector, const char *labels);
