/* The field types and the schemas that several stored records share. */
#pragma once

#include "codec.h"

#include "topofs/base/limits.h"
#include "topofs/base/settings.h"
#include "topofs/spec/named_ports.h"

extern const struct codec_schema component_schema, worker_exit_schema, worker_report_schema,
    pending_signal_schema;
extern const struct codec_type signal_type, keys_type, supported_keys_type, supported_verbs_type;

bool topology_id_is_valid(const char *id);
bool check_components(const GPtrArray *components, GError **error);

#define TOPOLOGY_ID WORD(topology_id_is_valid)
#define SUPERVISOR_ID WORD(supervisor_id_is_valid)
#define HOST WORD(host_is_valid)
#define PORT INT(1, LIMIT_PORT)
#define WORKER INT(0, LIMIT_WORKERS - 1)
/* The limit leaves room to increment a stored version without overflow. */
#define VERSION INT(1, INT_MAX / 2)
#define SIGNAL .type = &signal_type
#define COMPONENTS POINTERS(component_schema, LIMIT_COMPONENTS)
/* The keys that a topology file sets. One that we do not know reads as KEY_UNKNOWN. */
#define KEYS .type = &keys_type
/* What a daemon supports. Release 1 does not say, and what we do not know is of no use to us. */
#define FORMAT INT(FORMAT_1, INT_MAX), .absent = FORMAT_1
#define SUPPORTED_KEYS .type = &supported_keys_type, .absent = KEYS_OF_FORMAT_1
#define SUPPORTED_VERBS .type = &supported_verbs_type, .absent = VERBS_OF_FORMAT_1
#define MEMORY INT64(0, LIMIT_MEMORY)
#define CPU INT64(0, (int64_t)LIMIT_CORES *CORE)
#define LEASE INT64(0, 10000 * DAY)
#define TRIES INT(0, LIMIT_RETRIES + 1)
#define NAMED_PORTS WORD(named_ports_are_valid)
#define LABEL TEXT(256)
#define SENTENCE TEXT(4 * KIB)
