/*
 * A string that never changes, that several threads may hold, and of which a process has one copy.
 * GLib's GRefString would do, but ThreadSanitizer does not see its atomic count, and reports races.
 */
#pragma once

/* Each of these accepts NULL. The first takes any string, and the others a shared one. */
const char *shared_text_of(const char *text);
const char *shared_text_ref(const char *shared);
void shared_text_unref(const char *shared);
/* Replaces `*shared` with the shared copy of `text`. */
void shared_text_set(const char **shared, const char *text);
