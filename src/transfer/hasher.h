/* SHA-256 from libcrypto, which uses the processor's own instructions, as GLib's does not. */
#pragma once

#include "topofs/base/scoped.h"

#include <stddef.h>

struct hasher;

struct hasher *hasher_new(void);
void hasher_free(struct hasher *hasher);
DEFINE_SCOPED(hasher)

void hasher_add(struct hasher *hasher, const void *bytes, size_t length);
/* The digest in lower-case hex, which the caller frees. Nothing may be added afterwards. */
char *hasher_finish(struct hasher *hasher);
