/*
 * The ACL of the nodes that we create. With a secret it admits that secret alone.
 *
 * The scheme "auth" lets the server work out the secret's id, but it stands for every identity of
 * the connection. Under mutual TLS that includes the certificate, whose holder would then need no
 * secret. So with a certificate we spell the id out.
 */
#pragma once

#include <stdbool.h>

#define THREADED
#include <zookeeper/zookeeper.h>

struct own_acl {
    struct ACL_vector vector; /* points to `entry` */
    struct ACL entry;
    bool is_spelt_out;
    bool is_guess; /* the id assumes ZooKeeper's default digest, until the root has shown */
};

/* `secret` is "user:password", or NULL. */
void own_acl_init(struct own_acl *acl, const char *secret, bool has_certificate);
void own_acl_clear(struct own_acl *acl);

/* Takes the id from the root's ACL, if the server's digestAlg is not the default. */
void own_acl_learn(struct own_acl *acl, const struct ACL_vector *root);

/* Whether anyone without a password has any right. */
bool acl_is_open(const struct ACL_vector *acl);
