/* Loads the three PEM files. Each failure names the file and the mend. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

#include <openssl/ssl.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

X509_STORE *pem_load_trust(const char *ca_file, GError **error);

/*
 * Returns a client's context that presents this certificate, or none if both paths are NULL.
 * `*expires` becomes the earliest end in its chain, on the wall clock, or 0.
 */
SSL_CTX *pem_load_identity(const char *cert_file, const char *key_file, msec *expires,
                           GError **error);

/* Returns 0 for a time that is damaged. */
msec pem_wall_time(const ASN1_TIME *time);

/* Takes the cause of OpenSSL's latest failure from its queue. Never NULL. */
const char *pem_take_reason(void);
