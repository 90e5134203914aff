/* Finds out whether some process has bound a port, by trying to bind it. */
#pragma once

#include <stdbool.h>

/* For TCP or for UDP, on any address. */
bool port_is_in_use(int port);
