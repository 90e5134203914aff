#include "credentials.h"

#include <inttypes.h>
#include <sys/stat.h>

static void renewable_clear(struct renewable *files)
{
    g_free(files->seen_stamp);
    g_free(files->loaded_stamp);
    g_free(files->trouble);
}

void credentials_clear(struct credentials *credentials)
{
    renewable_clear(&credentials->trust_file);
    renewable_clear(&credentials->identity_files);
    X509_STORE_free(credentials->trust);
    SSL_CTX_free(credentials->newest.context);
    SSL_CTX_free(credentials->accepted.context);
}

static char *stamp_of(const char *const *paths)
{
    GString *stamp = g_string_new(NULL);
    for (struct stat file; *paths; paths++) {
        if (stat(*paths, &file) == 0)
            g_string_append_printf(stamp, "%ju %jd %jd.%ld,", (uintmax_t)file.st_ino,
                                   (intmax_t)file.st_size, (intmax_t)file.st_ctim.tv_sec,
                                   file.st_ctim.tv_nsec);
    }
    return g_string_free(stamp, false);
}

/* Due once the files stop changing, and until they load: time alone can mend a failed load. */
static bool is_due(struct renewable *files, const char *const *paths, bool at_once)
{
    g_autofree char *before = files->seen_stamp;
    files->seen_stamp = stamp_of(paths);
    bool has_settled = at_once || g_strcmp0(before, files->seen_stamp) == 0;
    return has_settled && g_strcmp0(files->loaded_stamp, files->seen_stamp) != 0;
}

static void note_load(struct renewable *files, const GError *error)
{
    g_free(files->loaded_stamp);
    g_free(files->trouble);
    files->loaded_stamp = error ? NULL : g_strdup(files->seen_stamp);
    files->trouble = error ? g_strdup(error->message) : NULL;
}

static bool refresh_trust(struct credentials *credentials, bool at_once)
{
    if (!is_due(&credentials->trust_file, (const char *[]){ credentials->ca_file, NULL }, at_once))
        return false;
    g_autoptr(GError) error = NULL;
    X509_STORE *trust = pem_load_trust(credentials->ca_file, &error);
    note_load(&credentials->trust_file, error);
    if (!trust)
        return false;
    X509_STORE_free(credentials->trust);
    credentials->trust = trust;
    return true;
}

static bool has_expired(struct identity identity)
{
    return identity.expires != 0 && clock_wall() >= identity.expires;
}

static bool refresh_identity(struct credentials *credentials, bool at_once)
{
    struct renewable *files = &credentials->identity_files;
    /* The load then fails, and says why. */
    if (has_expired(credentials->newest))
        g_clear_pointer(&files->loaded_stamp, g_free);
    if (!is_due(files, (const char *[]){ credentials->cert_file, credentials->key_file, NULL },
                at_once))
        return false;
    g_autoptr(GError) error = NULL;
    struct identity loaded = { 0 };
    loaded.context =
        pem_load_identity(credentials->cert_file, credentials->key_file, &loaded.expires, &error);
    note_load(files, error);
    if (!loaded.context)
        return false;
    SSL_CTX_free(credentials->newest.context);
    credentials->newest = loaded;
    credentials->falls_back = credentials->newest_is_refused = false;
    return true;
}

bool credentials_refresh(struct credentials *credentials, bool at_once)
{
    bool has_identity = refresh_identity(credentials, at_once);
    return refresh_trust(credentials, at_once) || has_identity;
}

static struct identity share(struct identity identity)
{
    if (identity.context)
        SSL_CTX_up_ref(identity.context);
    return identity;
}

struct identity credentials_choose(const struct credentials *credentials, bool is_trial)
{
    if (!credentials->trust)
        return (struct identity){ 0 };
    return share(credentials->falls_back && !is_trial ? credentials->accepted
                                                      : credentials->newest);
}

void credentials_note_answer(struct credentials *credentials, struct identity presented,
                             bool is_accepted)
{
    struct identity *accepted = &credentials->accepted;
    bool is_newest = presented.context == credentials->newest.context;
    bool has_other =
        accepted->context && accepted->context != presented.context && !has_expired(*accepted);
    /* The servers may come to trust the newest, so it is tried again after each other attempt. */
    credentials->falls_back = is_newest && !is_accepted && has_other;
    if (is_newest)
        credentials->newest_is_refused = credentials->falls_back;
    if (!is_accepted)
        return;
    SSL_CTX_free(accepted->context);
    *accepted = share(presented);
}

msec credentials_expiry(const struct credentials *credentials)
{
    return (credentials->newest_is_refused ? credentials->accepted : credentials->newest).expires;
}

char *credentials_trouble(const struct credentials *credentials)
{
    const char *trust = credentials->trust_file.trouble;
    const char *identity = credentials->identity_files.trouble;
    if (!trust && !identity && !credentials->newest_is_refused)
        return NULL;
    if (!trust && !identity)
        return g_strdup_printf("ZooKeeper refuses the renewed zk-tls-cert %s: get one from a CA in "
                               "its ssl.trustStore; the one before stays in use",
                               credentials->cert_file);
    bool has_earlier = trust ? credentials->trust != NULL
                             : credentials->newest.context && !has_expired(credentials->newest);
    return g_strconcat(trust ? trust : identity,
                       has_earlier ? "; what was loaded before stays in use" : NULL, NULL);
}
