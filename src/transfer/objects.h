/* Puts, gets and deletes an object in whichever kind of store is set, and gets downloads. */
#pragma once

#include "topofs/transfer/transfer.h"

bool objects_put(const struct transfer_job *job, GError **error);
bool objects_get(const struct transfer_job *job, GError **error);
bool objects_delete(const struct transfer_job *job, GError **error);
