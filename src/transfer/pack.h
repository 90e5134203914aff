/* Writes an inbox entry as a tar whose bytes depend only on its names, modes, links and content. */
#pragma once

#include "topofs/transfer/transfer.h"

bool pack_run(const struct transfer_job *job, struct transfer_status *result, GError **error);
