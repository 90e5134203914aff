#include "refusal.h"

#include "topofs/base/text.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

static char *name_server(const struct tls_request *request)
{
    return g_strdup_printf(strchr(request->host, ':') ? "[%s]:%d" : "%s:%d", request->host,
                           request->port);
}

/* As OpenSSL prints them: "DNS:zk1, IP Address:10.0.0.5". */
static char *names_in(const X509 *certificate)
{
    int at = X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1);
    g_autoptr(BIO) out = BIO_new(BIO_s_mem());
    if (at < 0 || !X509V3_EXT_print(out, X509_get_ext(certificate, at), 0, 0))
        X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
    char names[256] = "";
    BIO_read(out, names, sizeof names - 1);
    return g_strdup(names);
}

static char *explain_certificate(SSL *ssl, const struct tls_request *request, const char *ca_file)
{
    g_autofree char *server = name_server(request);
    long code = SSL_get_verify_result(ssl);
    const char *reason = X509_verify_cert_error_string(code);
    switch (code) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH: {
        g_autofree char *names = names_in(sk_X509_value(SSL_get_peer_cert_chain(ssl), 0));
        return g_strdup_printf("the certificate of %s is not for %s, but for %s: use such a name "
                               "in SOURCE, or add this one to its subjectAltName",
                               server, request->host, names);
    }
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return g_strdup_printf("the certificate of %s, or of its CA in %s, %s: renew it, or check "
                               "this host's clock",
                               server, ca_file,
                               code == X509_V_ERR_CERT_HAS_EXPIRED ? "has expired"
                                                                   : "is not valid yet");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
        return g_strdup_printf("the certificate of %s is not from a CA in %s: set zk-tls-ca to the "
                               "CA that signed it",
                               server, ca_file);
    default:
        return g_strdup_printf("the certificate of %s cannot be trusted (%s): give that server a "
                               "new one",
                               server, reason);
    }
}

static char *explain_our_refusal(SSL *ssl, const char *server, const char *cert_file,
                                 const char *reason)
{
    if (!cert_file)
        return g_strdup_printf("%s wants a certificate from us (%s): set zk-tls-cert and "
                               "zk-tls-key",
                               server, reason);
    msec expires = pem_wall_time(X509_get0_notAfter(SSL_get_certificate(ssl)));
    if (clock_wall() >= expires)
        return g_strdup_printf("%s refuses the zk-tls-cert %s, which expired at %s: renew it",
                               server, cert_file, text_time(expires).text);
    return g_strdup_printf("%s refuses the zk-tls-cert %s (%s): get one for clientAuth from a CA "
                           "in that server's ssl.trustStore",
                           server, cert_file, reason);
}

enum refusal_kind refusal_explain(SSL *ssl, const struct tls_request *request,
                                  const struct credentials *credentials, char **text)
{
    g_autofree char *server = name_server(request);
    int code = ERR_GET_REASON(ERR_peek_last_error());
    bool is_alert = code > SSL_AD_REASON_OFFSET && code <= SSL_AD_REASON_OFFSET + UINT8_MAX;
    bool is_cut = code == 0 || code == SSL_R_UNEXPECTED_EOF_WHILE_READING;
    bool is_verified = SSL_get0_peer_certificate(ssl) != NULL;
    const char *reason = pem_take_reason();

    if (SSL_get_verify_result(ssl) != X509_V_OK) {
        *text = explain_certificate(ssl, request, credentials->ca_file);
    } else if (is_verified && is_alert) {
        *text = explain_our_refusal(ssl, server, credentials->cert_file, reason);
        return REFUSAL_OF_US;
    } else if (is_cut && BIO_number_read(SSL_get_rbio(ssl)) > 0) {
        return REFUSAL_NONE; /* as a server does that has no quorum */
    } else if (is_cut || code == SSL_R_WRONG_VERSION_NUMBER) {
        *text = g_strdup_printf("%s does not answer in TLS: name its secureClientPort in SOURCE, "
                                "or if this is that port, see its maxClientCnxns",
                                server);
    } else {
        *text = g_strdup_printf("cannot agree on TLS 1.2 or later with %s (%s): see its "
                                "ssl.enabledProtocols, ssl.ciphersuites and ssl.keyStore",
                                server, reason);
    }
    return REFUSAL_OF_SERVER;
}
