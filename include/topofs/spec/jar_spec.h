/* The topology file of a Storm mount, which says what `storm jar` would be given. Pure. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

struct jar_spec {
    char *jar; /* absolute, or from the topology file's folder */
    char *main;
    char **args;
};

/* A failure's message starts with `origin`. */
struct jar_spec *jar_spec_parse(const char *origin, const char *text, size_t length,
                                GError **error);
void jar_spec_free(struct jar_spec *spec);
DEFINE_SCOPED(jar_spec)
