#include "acl.h"

#include <glib.h>

enum {
    SHA1_BYTES = 20
};

static char *default_digest_id(const char *secret)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(checksum, (const guchar *)secret, -1);
    guint8 digest[SHA1_BYTES];
    g_checksum_get_digest(checksum, digest, &(gsize){ sizeof digest });
    g_autofree char *encoded = g_base64_encode(digest, sizeof digest);
    return g_strdup_printf("%.*s:%s", (int)strcspn(secret, ":"), secret, encoded);
}

void own_acl_init(struct own_acl *acl, const char *secret, bool has_certificate)
{
    const struct ACL_vector *standard = secret ? &ZOO_CREATOR_ALL_ACL : &ZOO_OPEN_ACL_UNSAFE;
    *acl = (struct own_acl){ .vector = { 1, &acl->entry }, .entry = standard->data[0] };
    if (secret && has_certificate) {
        acl->is_spelt_out = acl->is_guess = true;
        acl->entry.id = (struct Id){ "digest", default_digest_id(secret) };
    } else {
        acl->entry.id.id = g_strdup(acl->entry.id.id);
    }
}

void own_acl_clear(struct own_acl *acl)
{
    g_free(acl->entry.id.id);
}

/* An id is "user:digest". One of our user with another length comes from another algorithm. */
void own_acl_learn(struct own_acl *acl, const struct ACL_vector *root)
{
    struct Id *own = &acl->entry.id;
    for (int i = 0; i < root->count && acl->is_guess; i++) {
        const struct Id *other = &root->data[i].id;
        if (root->data[i].perms == ZOO_PERM_ALL && strcmp(other->scheme, "digest") == 0 &&
            strncmp(other->id, own->id, strcspn(own->id, ":") + 1) == 0 &&
            strlen(other->id) != strlen(own->id)) {
            g_free(own->id);
            own->id = g_strdup(other->id);
            break;
        }
    }
    acl->is_guess &= acl_is_open(root);
}

bool acl_is_open(const struct ACL_vector *acl)
{
    for (int i = 0; i < acl->count; i++) {
        const char *scheme = acl->data[i].id.scheme;
        if ((strcmp(scheme, "world") == 0 || strcmp(scheme, "ip") == 0) && acl->data[i].perms != 0)
            return true;
    }
    return false;
}
