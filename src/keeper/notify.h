/* Parses the messages of systemd's notify protocol that a keeper acts on. Pure. */
#pragma once

#include "topofs/base/clock.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    NOTIFY_DATAGRAM_BYTES = 4096,
    NOTIFY_STATUS_BYTES = 256,
};

struct notification {
    bool ready;             /* READY=1 */
    bool withdraws;         /* STOPPING=1 or RELOADING=1, with no READY=1 after it */
    bool pings_watchdog;    /* WATCHDOG=1 */
    bool triggers_watchdog; /* WATCHDOG=trigger */
    bool sets_watchdog;     /* WATCHDOG_USEC= */
    msec watchdog;          /* 0 turns it off */
    msec extension;         /* EXTEND_TIMEOUT_USEC=, or 0 */
    char *status;           /* the last STATUS=, as UTF-8 that the caller frees; or NULL */
};

/* Accepts any bytes, and ignores the lines that it does not know. */
struct notification notify_parse(const char *bytes, size_t length);
