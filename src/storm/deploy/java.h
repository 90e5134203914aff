/* Starts a jar's main as `storm jar` would, but as another user and against the stand-in. */
#pragma once

#include "topofs/base/account.h"
#include "topofs/spec/jar_spec.h"

struct java_launch {
    const char *storm_home;
    const struct jar_spec *spec;
    const char *jar;    /* its whole path */
    const char *folder; /* in which main runs */
    const struct account *account;
    int stand_in_port;
    int output;
};

/* The keys that point main at the stand-in. Storm's client copies them into the topology. */
extern const char *const java_stand_in_keys[];

bool java_check_storm_home(const char *storm_home, GError **error);
/* Returns the pid, which leads a process group, or -1. It dies with the calling thread. */
pid_t java_start_main(const struct java_launch *launch, GError **error);
