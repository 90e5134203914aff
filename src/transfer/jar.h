/* TRANSFER_CHECK_JAR. Java itself would say only that it cannot find the main class. */
#pragma once

#include "topofs/transfer/transfer.h"

bool jar_check(const struct transfer_job *job, GError **error);
