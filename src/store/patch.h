/*
 * The difference between two values of a record, as JSON. A patch has the fields that changed, with
 * null for one that is now left out. Of a ranked list of pointers, it has only the items:
 *
 *     {"seq":12,"lost":null,"placements":{"set":[{"worker":3,...}],"drop":[7]}}
 *
 * Pure.
 */
#pragma once

#include "codec.h"

/* Returns NULL if the two are equal. */
GBytes *patch_make(const struct codec_schema *schema, const void *before, const void *after);
/* After a failure the record is half changed, and only fit to be freed. */
bool patch_apply(const struct codec_schema *schema, void *record, GBytes *patch, GError **error);
/* Decodes the record that patches start from. Like them, it may be stored compressed. */
void *patch_decode_whole(const struct codec_schema *schema, GBytes *stored, GError **error);
