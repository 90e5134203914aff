/*
 * What the next connection trusts and presents. It follows the files as they are renewed.
 *
 * A bad renewal must not cut a daemon off. So a file that does not load changes nothing, and if a
 * server refuses a new certificate, the next connection presents the last one that was accepted.
 * A CA file that loads is always obeyed, since the operator may have withdrawn a CA on purpose.
 */
#pragma once

#include "pem.h"

/* How far a file, or a pair of them, has been followed. A stamp changes when a file does. */
struct renewable {
    char *seen_stamp;
    char *loaded_stamp;
    char *trouble; /* why the last load failed, or NULL */
};

struct identity {
    SSL_CTX *context;
    msec expires; /* wall; 0 if it has no certificate */
};

struct credentials {
    const char *ca_file;
    const char *cert_file; /* these two may both be NULL */
    const char *key_file;

    struct renewable trust_file;
    struct renewable identity_files;
    X509_STORE *trust;
    struct identity newest;
    struct identity accepted; /* the last that a server took */
    bool falls_back;          /* the next connection presents `accepted` */
    bool newest_is_refused;   /* by a server that takes `accepted` */
};

void credentials_clear(struct credentials *credentials);

/*
 * Loads the files that have changed, and returns whether any has loaded. Unless `at_once`, it
 * leaves those that have changed since the last call, as a renewal may be half done.
 */
bool credentials_refresh(struct credentials *credentials, bool at_once);

/*
 * What to present now, with a reference of its own. A trial always gets the newest. The context is
 * NULL if nothing has loaded.
 */
struct identity credentials_choose(const struct credentials *credentials, bool is_trial);
void credentials_note_answer(struct credentials *credentials, struct identity presented,
                             bool is_accepted);

msec credentials_expiry(const struct credentials *credentials);
/* What is wrong with the files, which the caller frees; or NULL. */
char *credentials_trouble(const struct credentials *credentials);
