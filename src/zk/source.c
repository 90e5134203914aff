#include "source.h"

#include "topofs/base/files.h"
#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/base/text.h"
#include "topofs/zk/zk.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECRET_FILE_BYTES = 4 * KIB
};

bool zk_path_is_valid(const char *path)
{
    if (strcmp(path, "/") == 0)
        return true;
    if (path[0] != '/')
        return false;
    for (const char *at = path; *at; at++) {
        if (g_ascii_iscntrl(*at))
            return false;
        if (*at != '/')
            continue;
        size_t length = strcspn(at + 1, "/");
        if (length <= 2 && strspn(at + 1, ".") == length) /* "", "." or ".." */
            return false;
    }
    return true;
}

static bool add_server(struct zk_source *source, char *server, GError **error)
{
    char *colon = strrchr(server, ':');
    if (!colon || g_str_has_suffix(server, "]"))
        return fail(error, FAULT_INVALID, "\"%s\" has no port: write host:port, as in zk1:2181",
                    server);
    int port = 0;
    if (!text_parse_count(colon + 1, 1, LIMIT_PORT, &port, NULL))
        return fail(error, FAULT_INVALID, "the port of \"%s\" must be from 1 to %d", server,
                    LIMIT_PORT);

    bool bracketed = server[0] == '[' && colon[-1] == ']';
    char *host = bracketed ? g_strndup(server + 1, (size_t)(colon - server - 2))
                           : g_strndup(server, (size_t)(colon - server));
    g_ptr_array_add(source->hosts, host);
    g_array_append_val(source->ports, port);
    return text_is_word(host, bracketed ? ":.%-" : ".-", LIMIT_HOST) ||
           fail(error, FAULT_INVALID,
                "\"%s\" does not start with a host: write zk1:2181, 10.0.0.5:2181 or [::1]:2181",
                server);
}

static bool set_root(struct zk_source *source, const char *text, const char *default_root,
                     GError **error)
{
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == '/')
        length--;
    source->root = length > 0 ? g_strndup(text, length) : g_strdup(default_root);
    if (length > ZK_ROOT_BYTES)
        return fail(error, FAULT_TOO_BIG, "the root is over %d bytes: choose a shorter one",
                    ZK_ROOT_BYTES);
    if (!zk_path_is_valid(source->root) || !g_utf8_validate(source->root, -1, NULL))
        return fail(error, FAULT_INVALID,
                    "the root \"%s\" is not a ZooKeeper path: write one like /topofs/prod", text);
    if (strcmp(source->root, "/zookeeper") == 0 || g_str_has_prefix(source->root, "/zookeeper/"))
        return fail(error, FAULT_INVALID, "/zookeeper is the server's own: choose another root");
    return true;
}

bool zk_source_parse(struct zk_source *source, const char *text, const char *default_root,
                     GError **error)
{
    *source = (struct zk_source){ .hosts = g_ptr_array_new_with_free_func(g_free),
                                  .ports = g_array_new(false, false, sizeof(int)) };
    size_t length = strcspn(text, "/");
    g_autofree char *list = g_strndup(text, length);
    g_auto(GStrv) servers = g_strsplit(list, ",", -1);
    if (!servers[0])
        return fail(error, FAULT_INVALID,
                    "the source \"%s\" names no server: write host:port[,host:port...][/root]",
                    text);
    for (char **server = servers; *server; server++) {
        if (!add_server(source, g_strstrip(*server), error))
            return false;
    }
    if (!set_root(source, text + length, default_root, error))
        return false;
    g_autofree char *joined = g_strjoinv(",", servers);
    source->text = g_strconcat(joined, source->root, NULL);
    return true;
}

void zk_source_clear(struct zk_source *source)
{
    g_ptr_array_unref(source->hosts);
    g_array_unref(source->ports);
    g_free(source->root);
    g_free(source->text);
}

/* Returns getaddrinfo's code. */
static int append_addresses(GArray *addresses, const struct zk_source *source, unsigned server)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    g_autofree char *port = g_strdup_printf("%d", g_array_index(source->ports, int, server));
    struct addrinfo *found = NULL;
    int code = getaddrinfo(source->hosts->pdata[server], port, &hints, &found);
    if (code != 0)
        return code;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        struct zk_address address = { .server = server, .length = at->ai_addrlen };
        memcpy(&address.socket, at->ai_addr, at->ai_addrlen);
        g_array_append_val(addresses, address);
    }
    freeaddrinfo(found);
    return 0;
}

GArray *zk_source_resolve(const struct zk_source *source, GError **error)
{
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(struct zk_address));
    int code = 0;
    for (guint i = 0; i < source->hosts->len; i++)
        code = append_addresses(addresses, source, i);
    if (addresses->len > 0)
        return g_steal_pointer(&addresses);
    fail(error, FAULT_UNREACHABLE, "no host of %s resolves (%s)", source->text, gai_strerror(code));
    return NULL;
}

char *zk_addresses_format(const GArray *addresses)
{
    GString *out = g_string_new(NULL);
    for (guint i = 0; i < addresses->len; i++) {
        const struct zk_address *address = &g_array_index(addresses, struct zk_address, i);
        char host[NI_MAXHOST];
        char port[NI_MAXSERV];
        if (getnameinfo((const struct sockaddr *)&address->socket, address->length, host,
                        sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) == 0)
            g_string_append_printf(out, "%s%s:%s", out->len > 0 ? "," : "", host, port);
    }
    return g_string_free(out, false);
}

/* Returns the line that is neither blank nor a comment, or NULL unless there is exactly one. */
static char *only_line(const char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (g_str_has_prefix(text, byte_order_mark))
        text += strlen(byte_order_mark);
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    const char *found = NULL;
    for (char **line = lines; *line; line++) {
        g_strstrip(*line);
        if (**line == '\0' || **line == '#')
            continue;
        if (found)
            return NULL;
        found = *line;
    }
    return g_strdup(found);
}

static bool is_user_and_password(const char *secret)
{
    const char *colon = strchr(secret, ':');
    return colon && colon > secret && colon - secret <= ZK_USER_BYTES && colon[1] != '\0';
}

char *zk_secret_read(const char *path, GError **error)
{
    char text[SECRET_FILE_BYTES + 1] = "";
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 || fstat(fd, &status) != 0 ? -1 : read(fd, text, SECRET_FILE_BYTES);
    if (length < 0) {
        fail_errno(error, "cannot read the secret-file %s", path);
        return NULL;
    }
    bool is_text = length < SECRET_FILE_BYTES && g_utf8_validate(text, length, NULL);
    g_autofree char *secret = is_text ? only_line(text) : NULL;
    if (!secret || !is_user_and_password(secret)) {
        fail(error, FAULT_INVALID,
             "the secret-file %s must be under 4 KiB of UTF-8 with one line, user:password, "
             "whose user is at most %d bytes",
             path, ZK_USER_BYTES);
        return NULL;
    }
    if (status.st_mode & S_IROTH)
        log_warning("every user can read the secret-file: run chmod 600 %s", path);
    return g_steal_pointer(&secret);
}
