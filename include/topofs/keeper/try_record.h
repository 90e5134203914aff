/*
 * The record of the last try of a job's worker in a slot: its report, in the file `try`. The keeper
 * syncs it before the process starts, and again with the result. Only the slot's next try replaces
 * it, which the leader orders once it has stored that result.
 */
#pragma once

#include "topofs/records/records.h"

bool try_record_write(const char *slot_folder, const struct worker_report *report, GError **error);
/* The record of that order's try. NULL with no error means that the try has never started. */
struct worker_report *try_record_find(const char *slot_folder, const struct order *order,
                                      GError **error);
