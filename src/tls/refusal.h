/* Says why a connection has failed before the server's first bytes, and how to mend that. */
#pragma once

#include "credentials.h"

#include "topofs/tls/protocol.h"

enum refusal_kind {
    REFUSAL_NONE, /* TLS is not the cause */
    REFUSAL_OF_SERVER,
    REFUSAL_OF_US,
};

/* Call it right after the failure. Unless it returns REFUSAL_NONE, the caller frees `*text`. */
enum refusal_kind refusal_explain(SSL *ssl, const struct tls_request *request,
                                  const struct credentials *credentials, char **text);
