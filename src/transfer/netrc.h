/*
 * Looks a host up in the text of a netrc file. libcurl's own reader would not do: it gives the
 * `default` entry to any host, and misreads a byte order mark. It does no I/O.
 */
#pragma once

#include "topofs/base/error.h"

struct netrc_entry {
    char *login;
    char *password;
};

void netrc_entry_clear(struct netrc_entry *credentials);

/* Leaves both NULL if the host has no entry. No message quotes the text. */
bool netrc_find(const char *text, size_t length, const char *host, struct netrc_entry *found,
                GError **error);
