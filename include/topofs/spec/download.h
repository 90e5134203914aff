/* The lines of a topology file's [download] section. Pure. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

struct download {
    /* Relative, with no empty, "." or ".." part. An archive's ends in "/", or is "./". */
    char *path;
    char *url;    /* starts with http:// or https://, and has no user or password */
    char *sha256; /* 64 lower-case hex digits */
};

/* Reads the two sides of "PATH = URL sha256:DIGEST". No message quotes the URL: it may be secret.
 */
struct download *download_parse(const char *path, const char *value, GError **error);
void download_free(struct download *download);
DEFINE_SCOPED(download)

/* Whether download_parse could have returned it. */
bool download_path_is_valid(const char *path);
bool download_url_is_valid(const char *url);

/* Whether both have the same path, or one is a file where the other needs a folder. */
bool download_clashes(const struct download *one, const struct download *other);
