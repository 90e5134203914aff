/* Lets a new version take its object, in its own commit, unless the object has been discarded. */
#pragma once

#include "batch.h"

struct object_claim;

/* Reads the object's record. NULL means that the command must be refused. */
struct object_claim *object_claim_new(struct zk *zk, const char *object,
                                      const struct change *change, GError **error);
void object_claim_free(struct object_claim *claim);
DEFINE_SCOPED(object_claim)

void object_claim_add(const struct object_claim *claim, struct batch *batch);
/* Whether a commit failed because a record has changed since. The command is then decided again. */
bool object_claim_is_lost(enum zk_result result, const char *culprit);
