/* What libFuzzer calls. Each target also asserts what the program takes for granted of a result. */
#pragma once

#include "topofs/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* NOLINTNEXTLINE(readability-identifier-naming) */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A parser gives either a result or a reason. */
static inline bool accepted(bool has_result, const GError *error)
{
    g_assert_true(has_result ? !error : error && error->message[0]);
    return has_result;
}
