/* Names what differs between two topology files. Pure. */
#pragma once

#include <glib.h>

/*
 * For two files that spec_parse accepts: the keys that only one of them sets, or that they set to
 * different text, such as "workers" and "[env] PORT". They are sorted, and each is short. No value
 * is quoted, as it may be a secret. Files that differ in nothing else give "comments or layout".
 */
GPtrArray *spec_difference(const char *text, const char *other);
