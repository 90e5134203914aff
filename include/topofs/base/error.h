/* A failure is a GError whose code is a fault. Its message names the cause and the fix. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum fault {
    FAULT_NONE,
    FAULT_INVALID,
    FAULT_NOT_FOUND,
    FAULT_EXISTS,
    FAULT_BUSY,
    FAULT_UNSUPPORTED,
    FAULT_UNAVAILABLE, /* nothing was done */
    FAULT_IN_DOUBT,    /* sent, and the outcome is not known */
    FAULT_INTERRUPTED, /* withdrawn on a signal: nothing was done */
    FAULT_DENIED,
    FAULT_TOO_BIG,
    FAULT_NO_ROOM,
    FAULT_CANCELED,
    FAULT_UNREACHABLE,
    FAULT_SYSTEM,
    FAULT_COUNT
};

/* Both set *error, unless error is NULL. The second adds errno's text to the message. */
void fault_set(GError **error, enum fault fault, const char *format, ...) G_GNUC_PRINTF(3, 4);
void fault_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline bool fault_false(void)
{
    return false;
}

/*
 * The same, for `return fail(...)`. They are macros so that analysers can see that the value is
 * false.
 */
#define fail(...) (fault_set(__VA_ARGS__), fault_false())
#define fail_errno(...) (fault_set_errno(__VA_ARGS__), fault_false())

enum fault fault_of(const GError *error);
int fault_errno(enum fault fault);

/* The errno's name, which is how a fault is stored. An unknown name reads as FAULT_SYSTEM. */
const char *fault_name(enum fault fault);
enum fault fault_from_name(const char *name);
