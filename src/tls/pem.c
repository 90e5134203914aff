#include "pem.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PEM_FILE_BYTES = MIB
};

typedef STACK_OF(X509) certificates;

static void certificates_free(certificates *list)
{
    sk_X509_pop_free(list, X509_free);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(certificates, certificates_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

const char *pem_take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "no cause is given";
}

/* OpenSSL would pass over a block that is indented, and would stop at a blank line within one. */
static BIO *without_spacing(const char *text)
{
    BIO *clean = BIO_new(BIO_s_mem());
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    for (char **line = lines; *line; line++) {
        const char *content = g_strstrip(*line + text_mark_length(*line, strlen(*line)));
        if (*content)
            BIO_printf(clean, "%s\n", content);
    }
    return clean;
}

static BIO *read_file(const char *setting, const char *path, struct stat *status, GError **error)
{
    /* A pipe would block, and could not be read again after a renewal. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_open = fd >= 0 && fstat(fd, status) == 0;
    if (is_open && (!S_ISREG(status->st_mode) || status->st_size > PEM_FILE_BYTES)) {
        fail(error, FAULT_INVALID, "the %s %s is not a file of at most 1 MiB: name a PEM file",
             setting, path);
        return NULL;
    }
    g_autofree char *text = is_open ? g_malloc0((size_t)status->st_size + 1) : NULL;
    if (!text || read(fd, text, (size_t)status->st_size) < 0) {
        fail_errno(error, "cannot read the %s %s", setting, path);
        return NULL;
    }
    return without_spacing(text);
}

static certificates *read_certificates(const char *setting, const char *path, GError **error)
{
    struct stat status;
    g_autoptr(BIO) text = read_file(setting, path, &status, error);
    if (!text)
        return NULL;
    g_autoptr(certificates) list = sk_X509_new_null();
    for (X509 *one; (one = PEM_read_bio_X509_AUX(text, NULL, NULL, ""));)
        sk_X509_push(list, one);

    bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const char *reason = pem_take_reason();
    if (!is_whole)
        fail(error, FAULT_INVALID, "the %s %s is damaged or cut short (%s): copy it again", setting,
             path, reason);
    else if (sk_X509_num(list) == 0)
        fail(error, FAULT_INVALID,
             "the %s %s has no line -----BEGIN CERTIFICATE-----: name a PEM file, in ASCII",
             setting, path);
    else
        return g_steal_pointer(&list);
    return NULL;
}

X509_STORE *pem_load_trust(const char *ca_file, GError **error)
{
    g_autoptr(certificates) list = read_certificates("zk-tls-ca", ca_file, error);
    if (!list)
        return NULL;
    X509_STORE *store = X509_STORE_new();
    for (int i = 0; i < sk_X509_num(list); i++)
        X509_STORE_add_cert(store, sk_X509_value(list, i));
    /* The operator may trust an intermediate CA, and not all that its root has signed. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    return store;
}

/* Root may share a key with a group, which is how a daemon that is not root gets one. */
static bool is_private(const struct stat *status)
{
    mode_t forbidden = S_IROTH | S_IWOTH | S_IWGRP | (status->st_uid == 0 ? 0 : S_IRGRP);
    return (status->st_mode & forbidden) == 0;
}

static EVP_PKEY *read_key(const char *path, GError **error)
{
    struct stat status;
    g_autoptr(BIO) text = read_file("zk-tls-key", path, &status, error);
    if (!text)
        return NULL;
    if (!is_private(&status)) {
        fail(error, FAULT_DENIED, "other users can read or change the zk-tls-key %s: chmod 600 it",
             path);
        return NULL;
    }
    /* With no password at all, OpenSSL would ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
    ERR_clear_error();
    if (!key)
        fail(error, FAULT_INVALID,
             "the zk-tls-key %s has no PEM key, or one with a passphrase: `openssl pkey` writes a "
             "plain one",
             path);
    return key;
}

msec pem_wall_time(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) * SECOND : 0;
}

static bool check_dates(const certificates *chain, const char *path, msec *expires, GError **error)
{
    msec begins = 0;
    *expires = NEVER;
    for (int i = 0; i < sk_X509_num(chain); i++) {
        begins = MAX(begins, pem_wall_time(X509_get0_notBefore(sk_X509_value(chain, i))));
        *expires = MIN(*expires, pem_wall_time(X509_get0_notAfter(sk_X509_value(chain, i))));
    }
    if (clock_wall() >= *expires)
        return fail(error, FAULT_INVALID, "the zk-tls-cert %s expired at %s: renew it", path,
                    text_time(*expires).text);
    if (clock_wall() < begins)
        return fail(error, FAULT_INVALID,
                    "the zk-tls-cert %s is valid only from %s: check this host's clock", path,
                    text_time(begins).text);
    return true;
}

static bool add_identity(SSL_CTX *context, const char *cert_file, const char *key_file,
                         msec *expires, GError **error)
{
    g_autoptr(certificates) chain = read_certificates("zk-tls-cert", cert_file, error);
    g_autoptr(EVP_PKEY) key = chain ? read_key(key_file, error) : NULL;
    if (!key || !check_dates(chain, cert_file, expires, error))
        return false;
    g_autoptr(X509) own = sk_X509_shift(chain);
    if (!X509_check_private_key(own, key))
        return fail(error, FAULT_INVALID,
                    "the zk-tls-key %s is not the key of the first certificate in %s: use the pair "
                    "that was made together",
                    key_file, cert_file);
    return SSL_CTX_use_cert_and_key(context, own, key, chain, true) ||
           fail(error, FAULT_INVALID, "cannot use the zk-tls-cert %s (%s): get a new one",
                cert_file, pem_take_reason());
}

SSL_CTX *pem_load_identity(const char *cert_file, const char *key_file, msec *expires,
                           GError **error)
{
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        fail(error, FAULT_SYSTEM, "OpenSSL cannot start (%s): check openssl.cnf",
             pem_take_reason());
        return NULL;
    }
    /* The host's own policy may ask for more. */
    SSL_CTX_set_min_proto_version(context,
                                  MAX(SSL_CTX_get_min_proto_version(context), TLS1_2_VERSION));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    *expires = 0;
    if (cert_file && !add_identity(context, cert_file, key_file, expires, error))
        return NULL;
    return g_steal_pointer(&context);
}
