/*
 * A text that does not change under its readers. Handles that would get the same text share one,
 * and it counts against the user who first asked for it.
 */
#pragma once

#include "handle.h"

/* Both give the handle a snapshot in place of its last. They return 0, or EMFILE past the limit. */
int snapshot_of_text(struct handle *handle, GString *text);
int snapshot_of_listing(struct handle *handle, const struct listing_format *format,
                        const struct view *view);
void snapshot_release(struct handle *handle);

size_t snapshot_length(const struct snapshot *snapshot);
/* The text, of which a listing has written at least the first `length` bytes by then. */
const GString *snapshot_text(struct snapshot *snapshot, size_t length);
