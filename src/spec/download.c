#include "topofs/spec/download.h"

#include "topofs/base/inifile.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/spec/package.h"

#define USAGE "write PATH = URL sha256:DIGEST"

static bool has_control_character(const char *text)
{
    while (*text && !g_ascii_iscntrl(*text))
        text++;
    return *text;
}

static bool check_path(const char *path, GError **error)
{
    if (!path[0])
        return fail(error, FAULT_INVALID, "the path is missing: " USAGE);
    if (strlen(path) > LIMIT_BUNDLE_PATH)
        return fail(error, FAULT_TOO_BIG, "the path is over the limit of %d bytes",
                    LIMIT_BUNDLE_PATH);
    if (has_control_character(path))
        return fail(error, FAULT_INVALID, "the path has a tab or a control character: remove it");
    if (path[0] == '/')
        return fail(error, FAULT_INVALID,
                    "\"%s\" is absolute: write a path inside the program's folder, such as "
                    "bin/server, or ./ for its top",
                    path);
    if (strchr("~$\"'", path[0]) || text_has_pasted_edge(path))
        return fail(error, FAULT_INVALID,
                    "no shell reads the path %s: write it with no quotes, ~ or $", path);
    return true;
}

/* Drops the empty and "." parts. */
static char *parse_path(const char *path, GError **error)
{
    if (!check_path(path, error))
        return NULL;
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    g_autoptr(GString) clean = g_string_new(NULL);
    for (char **part = parts; *part; part++) {
        if (strcmp(*part, "..") == 0) {
            fail(error, FAULT_INVALID, "\"%s\" has \"..\": stay inside the program's folder", path);
            return NULL;
        }
        bool is_dot = strcmp(*part, ".") == 0;
        if (is_dot && !part[1]) {
            fail(error, FAULT_INVALID,
                 "\"%s\" is a folder: end it with / to unpack an archive there", path);
            return NULL;
        }
        if (**part && !is_dot)
            g_string_append_printf(clean, "%s%s", *part, part[1] ? "/" : "");
    }
    if (clean->len == 0)
        return g_strdup("./");
    /* A dropped "./" may have hidden a bad start. */
    return check_path(clean->str, error) ? g_strdup(clean->str) : NULL;
}

bool download_path_is_valid(const char *path)
{
    g_autofree char *clean = parse_path(path, NULL);
    return g_strcmp0(clean, path) == 0;
}

static bool check_url(const char *url, GError **error)
{
    if (!g_str_has_prefix(url, "http://") && !g_str_has_prefix(url, "https://"))
        return fail(
            error, FAULT_INVALID,
            "the URL must start with https:// or http://, and the path hold no : or =: " USAGE);
    const char *authority = strchr(url, '/') + 2;
    if (memchr(authority, '@', strcspn(authority, "/?#")))
        return fail(error, FAULT_INVALID,
                    "a user or password in the URL would be stored with the topology: put them in "
                    "each supervisor's netrc-file");
    g_autofree char *host = NULL;
    if (has_control_character(url) || strchr(url, ' ') ||
        !g_uri_split_network(url, G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_ENCODED, NULL, &host,
                             NULL, NULL) ||
        !host[0])
        return fail(error, FAULT_INVALID,
                    "the URL is malformed: write https://HOST/PATH or https://HOST:PORT/PATH, and "
                    "put any password in netrc-file");
    return true;
}

bool download_url_is_valid(const char *url)
{
    return check_url(url, NULL);
}

/* Only the scheme's letter case changes. */
static char *parse_url(const char *text, size_t length, GError **error)
{
    g_autofree char *url = g_strndup(text, length);
    for (char *at = url; g_ascii_isalpha(*at); at++)
        *at = g_ascii_tolower(*at);
    return check_url(url, error) ? g_steal_pointer(&url) : NULL;
}

/* A URL has no spaces, so a comment can follow the digest. */
static char *parse_digest(const char *text, GError **error)
{
    g_autofree char *plain = inifile_plain_value(text);
    g_autofree char *lower = g_ascii_strdown(plain, -1);
    g_auto(GStrv) sides = g_strsplit(lower, ":", 2);
    if (!sides[0])
        fail(
            error, FAULT_INVALID,
            "the digest is missing: after the URL, add a space, sha256: and what sha256sum prints");
    else if (!sides[1] || strcmp(g_strstrip(sides[0]), "sha256") != 0)
        fail(error, FAULT_INVALID,
             "sha256:DIGEST must follow the URL, in which a space is written %%20");
    else if (!sha256_is_valid(g_strstrip(sides[1])))
        fail(
            error, FAULT_INVALID,
            "the digest is not 64 hex digits: give what sha256sum prints, without the file's name");
    else
        return g_strdup(sides[1]);
    return NULL;
}

struct download *download_parse(const char *path, const char *value, GError **error)
{
    g_autofree char *spaced = inifile_plain_spaces(value);
    size_t length = strcspn(spaced, " \t");
    const char *rest = spaced + length + strspn(spaced + length, " \t");

    SCOPED(download) *download = g_new0(struct download, 1);
    download->path = parse_path(path, error);
    download->url = download->path ? parse_url(value, length, error) : NULL;
    download->sha256 = download->url ? parse_digest(rest, error) : NULL;
    return download->sha256 ? g_steal_pointer(&download) : NULL;
}

void download_free(struct download *download)
{
    if (!download)
        return;
    g_free(download->path);
    g_free(download->url);
    g_free(download->sha256);
    g_free(download);
}

/* No valid path has "//", so an archive's folder is never taken for a file. */
static bool is_file_above(const char *file, const char *path)
{
    return g_str_has_prefix(path, file) && path[strlen(file)] == '/';
}

bool download_clashes(const struct download *one, const struct download *other)
{
    return strcmp(one->path, other->path) == 0 || is_file_above(one->path, other->path) ||
           is_file_above(other->path, one->path);
}
