/* The keys of a topology file that do not go together. */
#pragma once

#include "topofs/spec/spec.h"

struct clash {
    const char *key; /* the one whose line is named, or NULL if nothing clashes */
    const char *problem;
};

struct clash spec_find_clash(const struct spec *spec, bool sets_stop_signal);
