/* Fills a worker's folder from archives and single files, as the workers' user. */
#pragma once

#include "topofs/transfer/transfer.h"

/* The process stays that user. A failure leaves what was unpacked so far. */
bool unpack_run(const struct transfer_job *job, GError **error);
