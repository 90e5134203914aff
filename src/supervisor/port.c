#include "port.h"

#include "topofs/base/files.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

static bool is_bound(int port, int type)
{
    struct sockaddr_in6 both = { .sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port) };
    struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = both.sin6_port };
    AUTO_CLOSE int fd = socket(AF_INET6, type | SOCK_CLOEXEC, 0);
    bool has_ipv6 = fd >= 0;
    if (has_ipv6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    else
        fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    /*
     * Without SO_REUSEADDR, the last worker's closed TCP connections would count as a use. With
     * UDP the option is left off, because it could let us bind beside the port's real user.
     */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ type == SOCK_STREAM }, sizeof(int));
    int result = has_ipv6 ? bind(fd, (struct sockaddr *)&both, sizeof both)
                          : bind(fd, (struct sockaddr *)&ipv4, sizeof ipv4);
    return result != 0 && errno == EADDRINUSE;
}

bool port_is_in_use(int port)
{
    return is_bound(port, SOCK_STREAM) || is_bound(port, SOCK_DGRAM);
}
