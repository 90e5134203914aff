/* The field types and the schema that several stored records share. */
#pragma once

#include "codec.h"

#include "topofs/base/limits.h"
#include "topofs/base/settings.h"

extern const struct codec_schema worker_exit_schema;

bool topology_id_is_valid(const char *id);

#define TOPOLOGY_ID WORD(topology_id_is_valid)
#define SUPERVISOR_ID WORD(supervisor_id_is_valid)
#define HOST WORD(host_is_valid)
#define PORT INT(1, LIMIT_PORT)
#define WORKER INT(0, LIMIT_WORKERS - 1)
/* The limit leaves room to increment a stored version without overflow. */
#define VERSION INT(1, INT_MAX / 2)
#define LABEL TEXT(256)
#define SENTENCE TEXT(4 * KIB)
