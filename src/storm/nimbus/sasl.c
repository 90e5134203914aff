#include "sasl.h"

#include "topofs/base/blocking.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <pthread.h>
#include <sasl/sasl.h>

/* Every Nimbus gives itself this name for DIGEST-MD5, whatever its host is called. */
#define DIGEST_SERVICE "storm_thrift_server"
#define DIGEST_HOST "localhost"

enum handshake_status {
    HANDSHAKE_START = 1,
    HANDSHAKE_OK,
    HANDSHAKE_BAD,
    HANDSHAKE_ERROR,
    HANDSHAKE_COMPLETE,
};

enum {
    MOST_TOKEN_BYTES = 256 * KIB,
    MOST_ROUNDS = 10,
    QUOTE_BYTES = 200,
};

/* It owns all that a step uses, since a step that waits for a KDC may outlive the login. */
struct sasl_client {
    const char *mechanism;
    char *user; /* these two are NULL for Kerberos */
    sasl_secret_t *password;
    sasl_callback_t callbacks[4];
    sasl_conn_t *connection;

    GBytes *challenge; /* NULL for the first step */
    int result;
    const char *response;
    unsigned response_length;
};

static void *mutex_new(void)
{
    pthread_mutex_t *mutex = g_new(pthread_mutex_t, 1);
    pthread_mutex_init(mutex, NULL);
    return mutex;
}

static int mutex_lock(void *mutex)
{
    return pthread_mutex_lock(mutex);
}

static int mutex_unlock(void *mutex)
{
    return pthread_mutex_unlock(mutex);
}

/* Cyrus would write to syslog. What it has to say comes in our errors. */
static int log_nothing(G_GNUC_UNUSED void *context, G_GNUC_UNUSED int level,
                       G_GNUC_UNUSED const char *message)
{
    return SASL_OK;
}

#define CALLBACK(function) ((int (*)(void))(void (*)(void))(function))

static void start_library(void)
{
    static const sasl_callback_t callbacks[] = { { SASL_CB_LOG, CALLBACK(log_nothing), NULL },
                                                 { SASL_CB_LIST_END, NULL, NULL } };
    sasl_set_mutex(mutex_new, mutex_lock, mutex_unlock, g_free);
    sasl_client_init(callbacks);
}

/* We act as nobody but ourselves, so the second name, SASL_CB_USER, is empty. */
static int give_name(void *context, int which, const char **name, unsigned *length)
{
    const struct sasl_client *client = context;
    *name = which == SASL_CB_AUTHNAME && client->user ? client->user : "";
    if (length)
        *length = (unsigned)strlen(*name);
    return SASL_OK;
}

static int give_password(G_GNUC_UNUSED sasl_conn_t *connection, void *context,
                         G_GNUC_UNUSED int which, sasl_secret_t **password)
{
    *password = ((struct sasl_client *)context)->password;
    return SASL_OK;
}

static void client_free(void *data)
{
    struct sasl_client *client = data;
    sasl_dispose(&client->connection);
    g_bytes_unref(client->challenge);
    g_free(client->user);
    g_free(client->password);
    g_free(client);
}

static void set_secret(struct sasl_client *client, const char *secret)
{
    const char *password = strchr(secret, ':') + 1;
    size_t length = strlen(password);
    client->user = g_strndup(secret, (size_t)(password - 1 - secret));
    client->password = g_malloc0(sizeof *client->password + length);
    client->password->len = length;
    memcpy((char *)client->password + offsetof(sasl_secret_t, data), password, length + 1);
}

static struct sasl_client *client_new(const struct storm_access *access, const char *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);

    const char *service = access->settings->nimbus_kerberos;
    struct sasl_client *client = g_new(struct sasl_client, 1);
    *client = (struct sasl_client){
        .mechanism = service ? "GSSAPI" : "DIGEST-MD5",
        .callbacks = { { SASL_CB_AUTHNAME, CALLBACK(give_name), client },
                       { SASL_CB_USER, CALLBACK(give_name), client },
                       { SASL_CB_PASS, CALLBACK(give_password), client } },
    };
    if (!service)
        set_secret(client, access->secret);
    client->result =
        sasl_client_new(service ? service : DIGEST_SERVICE, service ? host : DIGEST_HOST, NULL,
                        NULL, client->callbacks, 0, &client->connection);
    if (client->result == SASL_OK)
        sasl_setprop(client->connection, SASL_SEC_PROPS,
                     &(sasl_security_properties_t){ .max_ssf = 0 });
    return client;
}

static void run_step(void *data)
{
    struct sasl_client *client = data;
    if (!client->connection)
        return;
    size_t length = 0;
    const char *challenge = client->challenge ? g_bytes_get_data(client->challenge, &length) : NULL;
    client->result =
        client->challenge
            ? sasl_client_step(client->connection, challenge ? challenge : "", (unsigned)length,
                               NULL, &client->response, &client->response_length)
            : sasl_client_start(client->connection, client->mechanism, NULL, &client->response,
                                &client->response_length, NULL);
}

struct sasl_login {
    struct sasl_client *client; /* NULL once a late step has taken it */
    struct nimbus_socket *nimbus;
    int cancel_fd;
    msec deadline;
};

static bool fail_in_library(const struct sasl_client *client, GError **error)
{
    if (!client->connection || client->result == SASL_NOMECH)
        return fail(error, FAULT_DENIED,
                    "needs Cyrus SASL's plugin for %s on this host: install %s", client->mechanism,
                    client->user ? "libsasl2-modules" : "libsasl2-modules-gssapi-mit");
    const char *detail = sasl_errdetail(client->connection);
    if (client->user)
        return fail(error, FAULT_DENIED, "did not prove that it has the password (%s)", detail);
    /* Kerberos's own words come last, in brackets, after a few that say nothing. */
    const char *words = strstr(detail, "more information (");
    return fail(error, FAULT_DENIED,
                "needs a Kerberos ticket, and this mount has none for it %s: run kinit as the "
                "mount's user, and check nimbus-kerberos",
                words ? strchr(words, '(') : detail);
}

static bool step(struct sasl_login *login, GError **error)
{
    if (!blocking_call(run_step, login->client, client_free, login->cancel_fd, login->deadline)) {
        login->client = NULL;
        return fail(error, FAULT_UNAVAILABLE,
                    "needs a login, and the KDC has not answered in time");
    }
    int result = login->client->result;
    return result == SASL_OK || result == SASL_CONTINUE || fail_in_library(login->client, error);
}

static bool send_message(const struct sasl_login *login, uint8_t status, const char *payload,
                         size_t length, GError **error)
{
    GByteArray *out = g_byte_array_append(g_byte_array_new(), &status, 1);
    thrift_put_binary(out, payload, length);
    g_autoptr(GBytes) message = g_byte_array_free_to_bytes(out);
    return nimbus_socket_send(login->nimbus, message, login->deadline, error);
}

static bool send_response(const struct sasl_login *login, GError **error)
{
    const struct sasl_client *client = login->client;
    return send_message(login, client->result == SASL_OK ? HANDSHAKE_COMPLETE : HANDSHAKE_OK,
                        client->response, client->response_length, error);
}

static bool fail_refused(const struct sasl_client *client, GError **error)
{
    size_t length = 0;
    const char *words = g_bytes_get_data(client->challenge, &length);
    g_autofree char *quote = text_from_bytes(words, length, QUOTE_BYTES);
    if (g_str_has_prefix(quote, "Unsupported mechanism"))
        return fail(error, FAULT_DENIED, "does not take %s: try %s instead", client->mechanism,
                    client->user ? "nimbus-kerberos" : "nimbus-secret-file");
    if (client->user)
        return fail(error, FAULT_DENIED,
                    "refuses the user %s or its password (%s): correct nimbus-secret-file",
                    client->user, quote);
    return fail(error, FAULT_DENIED,
                "refuses this mount's Kerberos ticket (%s): run kinit as the mount's user, and see "
                "Nimbus's log",
                quote);
}

/* Puts the server's payload in the client's `challenge`. */
static bool receive_message(const struct sasl_login *login, bool *is_complete, GError **error)
{
    uint8_t status = 0;
    uint32_t length = 0;
    if (!nimbus_socket_read(login->nimbus, &status, 1, login->deadline, error) ||
        !nimbus_socket_read(login->nimbus, &length, sizeof length, login->deadline, error))
        return false;
    length = GUINT32_FROM_BE(length);
    if (status < HANDSHAKE_OK || status > HANDSHAKE_COMPLETE || length > MOST_TOKEN_BYTES)
        return fail(error, FAULT_DENIED, "does not speak SASL");
    void *payload = g_malloc(length);
    g_bytes_unref(login->client->challenge);
    login->client->challenge = g_bytes_new_take(payload, length);
    *is_complete = status == HANDSHAKE_COMPLETE;
    return nimbus_socket_read(login->nimbus, payload, length, login->deadline, error) &&
           (status == HANDSHAKE_OK || *is_complete || fail_refused(login->client, error));
}

static bool shake_hands(struct sasl_login *login, GError **error)
{
    const char *mechanism = login->client->mechanism;
    if (!step(login, error) ||
        !send_message(login, HANDSHAKE_START, mechanism, strlen(mechanism), error))
        return false;
    bool is_complete = false;
    for (int round = 0; round < MOST_ROUNDS && !is_complete; round++) {
        if (!send_response(login, error) || !receive_message(login, &is_complete, error)) {
            /* That is how a plain Nimbus answers, but so does one that is stopping. */
            if (round == 0 && fault_of(*error) == FAULT_UNAVAILABLE)
                g_prefix_error(error, "may not take SASL: at the start of the login it ");
            return false;
        }
        if (login->client->result != SASL_OK && !step(login, error))
            return false;
    }
    return (is_complete && login->client->result == SASL_OK) ||
           fail(error, FAULT_DENIED, "did not prove who it is");
}

bool nimbus_sasl_is_on(const struct storm_access *access)
{
    return access->secret || access->settings->nimbus_kerberos;
}

bool nimbus_sasl_log_in(const struct storm_access *access, struct nimbus_socket *nimbus,
                        const char *host, int cancel_fd, msec deadline, GError **error)
{
    struct sasl_login login = { client_new(access, host), nimbus, cancel_fd, deadline };
    GError *failure = NULL;
    bool is_in = shake_hands(&login, &failure);
    g_clear_pointer(&login.client, client_free);
    if (!is_in)
        g_propagate_error(error, failure);
    return is_in;
}
