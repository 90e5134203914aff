/* Any datagram on the notify socket parses to bounded values, and only to what it says. */
#include "fuzz.h"

#include "../../src/keeper/notify.h"

#include "topofs/base/limits.h"

static bool mentions(const uint8_t *data, size_t size, const char *text)
{
    return memmem(data, size, text, strlen(text)) != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct notification notification = notify_parse((const char *)data, size);
    g_assert_true(!notification.ready || mentions(data, size, "READY=1"));
    g_assert_true(!notification.withdraws || mentions(data, size, "STOPPING=1") ||
                  mentions(data, size, "RELOADING=1"));
    g_assert_true(!notification.pings_watchdog || mentions(data, size, "WATCHDOG=1"));
    g_assert_true(!notification.triggers_watchdog || mentions(data, size, "WATCHDOG=trigger"));
    g_assert_true(notification.watchdog >= 0 && notification.watchdog <= LIMIT_WAIT);
    g_assert_true(notification.extension >= 0 && notification.extension <= LIMIT_WAIT);
    if (notification.status) {
        g_assert_true(g_utf8_validate(notification.status, -1, NULL));
        g_assert_cmpuint(strlen(notification.status), <=, NOTIFY_STATUS_BYTES);
    }
    g_free(notification.status);
    return 0;
}
