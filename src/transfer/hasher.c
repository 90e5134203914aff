#include "hasher.h"

#include <glib.h>
#include <openssl/evp.h>
#include <stdbool.h>

struct hasher {
    EVP_MD_CTX *context;
};

struct hasher *hasher_new(void)
{
    struct hasher *hasher = g_new(struct hasher, 1);
    hasher->context = EVP_MD_CTX_new();
    if (!hasher->context || !EVP_DigestInit_ex(hasher->context, EVP_sha256(), NULL))
        g_error("libcrypto offers no SHA-256: check openssl.cnf");
    return hasher;
}

void hasher_free(struct hasher *hasher)
{
    EVP_MD_CTX_free(hasher->context);
    g_free(hasher);
}

void hasher_add(struct hasher *hasher, const void *bytes, size_t length)
{
    EVP_DigestUpdate(hasher->context, bytes, length);
}

char *hasher_finish(struct hasher *hasher)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_DigestFinal_ex(hasher->context, digest, &length);
    GString *hex = g_string_new(NULL);
    for (unsigned i = 0; i < length; i++)
        g_string_append_printf(hex, "%02x", digest[i]);
    return g_string_free(hex, false);
}
