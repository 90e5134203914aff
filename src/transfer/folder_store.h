/* A store that is a folder which every host has. An object is a file in it. */
#pragma once

#include "chunks.h"
#include "topofs/transfer/transfer.h"

bool folder_store_put(const struct transfer_job *job, GError **error);
bool folder_store_get(const struct transfer_job *job, chunk_fn *take, void *context,
                      GError **error);
bool folder_store_delete(const struct transfer_job *job, GError **error);
