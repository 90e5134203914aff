/* Removes the compression around the Thrift struct in one of Storm's nodes. Pure. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/limits.h"

enum {
    STORM_INFLATED_BYTES = 16 * MIB
};

/*
 * Returns the bare struct. It fails with FAULT_UNSUPPORTED for an encoding that we do not read, and
 * with FAULT_SYSTEM for damage.
 */
GBytes *storm_envelope_unwrap(GBytes *node, GError **error);
