/* The encoding around the Thrift struct in one of Storm's nodes. Pure. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/limits.h"

enum {
    STORM_INFLATED_BYTES = 16 * MIB
};

/* The bare struct. An encoding that we do not read is FAULT_UNSUPPORTED, and damage FAULT_SYSTEM.
 */
GBytes *storm_envelope_unwrap(GBytes *node, GError **error);
