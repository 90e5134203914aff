#include "topofs/base/ports.h"

#include "topofs/base/files.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
}

static int new_socket(void)
{
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool let_others_bind(int fd, bool may)
{
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ may }, sizeof(int)) == 0;
}

static int bind_free_port(int *port, bool listens, GError **error)
{
    struct sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    AUTO_CLOSE int fd = new_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0 ||
        !(listens ? listen(fd, SOMAXCONN) == 0 : let_others_bind(fd, true))) {
        fail_errno(error, "cannot find a free port on 127.0.0.1");
        return -1;
    }
    *port = ntohs(address.sin_port);
    return g_steal_fd(&fd);
}

int port_listen(int *port, GError **error)
{
    return bind_free_port(port, true, error);
}

int port_reserve(int *port, GError **error)
{
    return bind_free_port(port, false, error);
}

/*
 * Counts the sockets in /proc/net whose two addresses and state match `ends`. Those that belong to
 * `user` go in counts[true].
 */
static void count_sockets(const char *ends, uid_t user, int counts[2])
{
    static const char *const tables[] = { "/proc/net/tcp", "/proc/net/tcp6" };
    /* Three more fields come before the uid. */
    g_autofree char *pattern = g_strdup_printf(" %s(?: +\\S+){3} +(\\d+) ", ends);
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        g_autofree char *text = files_read_trimmed(tables[i]);
        g_autoptr(GMatchInfo) match = NULL;
        for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
             g_match_info_next(match, NULL)) {
            g_autofree char *uid = g_match_info_fetch(match, 1);
            counts[g_ascii_strtoull(uid, NULL, 10) == user]++;
        }
    }
}

static bool are_all_of_user(const char *ends, uid_t user)
{
    int counts[2] = { 0 };
    count_sockets(ends, user, counts);
    return counts[true] > 0 && counts[false] == 0;
}

/* A local address takes our connections if it is any address, or 127.0.0.1 in either family. */
static bool is_ours(int port)
{
    g_autofree char *ends =
        g_strdup_printf("(?:0+%08X)?(?:0+|%08X):%04X \\S+ %02X", htonl(UINT16_MAX),
                        htonl(INADDR_LOOPBACK), (unsigned)port, TCP_LISTEN);
    return are_all_of_user(ends, geteuid());
}

bool port_secure(int reservation, int port)
{
    /* Check twice: the listener may have changed before we closed the port to others. */
    return is_ours(port) && let_others_bind(reservation, false) && is_ours(port);
}

int port_connect(int port)
{
    struct sockaddr_in address = loopback(port);
    AUTO_CLOSE int fd = new_socket();
    bool begun = fd >= 0 && (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ||
                             errno == EINPROGRESS);
    return begun ? g_steal_fd(&fd) : -1;
}

static bool get_ends(int fd, struct sockaddr_in *near, struct sockaddr_in *far)
{
    return getsockname(fd, (struct sockaddr *)near, &(socklen_t){ sizeof *near }) == 0 &&
           getpeername(fd, (struct sockaddr *)far, &(socklen_t){ sizeof *far }) == 0 &&
           near->sin_family == AF_INET;
}

static bool is_same_end(const struct sockaddr_in *a, const struct sockaddr_in *b)
{
    return a->sin_port == b->sin_port && a->sin_addr.s_addr == b->sin_addr.s_addr;
}

/* TCP has no SO_PEERCRED. But only one socket can have these two ends, so we look for it. */
bool port_peer_is_this_process(int connection)
{
    struct sockaddr_in ours = { 0 };
    struct sockaddr_in theirs = { 0 };
    if (!get_ends(connection, &ours, &theirs))
        return false;
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
        struct sockaddr_in near = { 0 };
        struct sockaddr_in far = { 0 };
        if (get_ends((int)g_ascii_strtoll(name, NULL, 10), &near, &far) &&
            is_same_end(&near, &theirs) && is_same_end(&far, &ours))
            return true;
    }
    return false;
}

static char *end_pattern(const struct sockaddr_in *end)
{
    return g_strdup_printf("(?:0+%08X)?%08X:%04X", htonl(UINT16_MAX), end->sin_addr.s_addr,
                           ntohs(end->sin_port));
}

bool port_peer_is_user(int connection, uid_t user)
{
    struct sockaddr_in ours = { 0 };
    struct sockaddr_in theirs = { 0 };
    if (!get_ends(connection, &ours, &theirs))
        return false;
    g_autofree char *local = end_pattern(&theirs);
    g_autofree char *remote = end_pattern(&ours);
    g_autofree char *ends = g_strdup_printf("%s %s %02X", local, remote, TCP_ESTABLISHED);
    return are_all_of_user(ends, user);
}
