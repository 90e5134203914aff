/*
 * A string that never changes, and that several threads may hold. GLib's GRefString would do, but
 * ThreadSanitizer does not see its atomic count, and reports races.
 */
#pragma once

#include <stddef.h>

/* Copies `length` bytes, and adds a NUL. */
char *shared_text_new(const char *text, size_t length);
/* Both accept NULL. */
char *shared_text_ref(char *text);
void shared_text_unref(char *text);
