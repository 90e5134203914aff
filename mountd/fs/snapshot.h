/*
 * A snapshot is a file's text at one moment, which never changes under its readers. Handles that
 * would get the same text share one. Its memory is charged to the user who first asked for it.
 */
#pragma once

#include "handle.h"

/*
 * Both replace the handle's snapshot. They return 0, or EMFILE if the user's snapshots would exceed
 * their memory limit. snapshot_of_text takes ownership of `text` either way.
 */
int snapshot_of_text(struct handle *handle, GString *text);
int snapshot_of_listing(struct handle *handle, const struct listing_format *format,
                        const struct view *view);
void snapshot_release(struct handle *handle);

size_t snapshot_length(const struct snapshot *snapshot);
/* A listing is rendered as it is read: this renders at least its first `length` bytes. */
const GString *snapshot_text(struct snapshot *snapshot, size_t length);
