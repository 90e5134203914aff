/* Mistakes that keep a script from running. Pure. */
#pragma once

#include <stddef.h>

/* What is wrong with the #! line of a file that starts with `bytes`, or NULL. It reads 1 KiB. */
const char *script_find_mistake(const char *bytes, size_t length);
