/* TRANSFER_READ_LOG_PAGE. Storm's logviewer gives the end of a log only as a web page. */
#pragma once

#include "topofs/transfer/transfer.h"

bool log_page_read(const struct transfer_job *job, GError **error);
/* Returns the log that a page shows, or NULL if it is another kind of page. It does no I/O. */
GString *log_page_decode(const char *page, size_t length);
