/* WebDAV and S3 stores, and downloads: their addresses, passwords, redirects and refusals. */
#pragma once

#include "http_exchange.h"
#include "topofs/transfer/transfer.h"

/* Tries once, for the job's object or else its URL. Only a GET needs `take`. */
bool http_store_request(const struct transfer_job *job, enum http_method method, chunk_fn *take,
                        void *context, GError **error);
