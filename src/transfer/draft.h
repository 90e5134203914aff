/* A large file that appears whole and durable, or not at all. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#include <sys/types.h>

struct draft;

/*
 * The draft has no name, so that a killed process leaves nothing. Where the filesystem cannot do
 * that, as on NFS, it is draft_name(path).
 */
struct draft *draft_new(const char *path, mode_t mode, GError **error);
/* Removes it, unless it was committed. */
void draft_free(struct draft *draft);
DEFINE_SCOPED(draft)

char *draft_name(const char *path);
/* A chunk_fn whose context is the draft. */
bool draft_append(void *draft, const void *bytes, size_t length, GError **error);
bool draft_commit(struct draft *draft, GError **error);
