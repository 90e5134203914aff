/* The names of the host's time zones. GLib reads the zones themselves. */
#pragma once

#include "topofs/base/error.h"

#define TIMEZONE_UTC "UTC"

/* Takes a name in any letter case, and returns it as the host spells it. The caller frees it. */
char *timezone_find(const char *name, GError **error);
/* Whether timezone_find could have returned it, on any host. Pure. */
bool timezone_name_is_valid(const char *name);
