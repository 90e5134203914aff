/* topofs-tls: carries one daemon's connection to ZooKeeper over TLS. See tls/protocol.h. */
#include "connection.h"

#include "topofs/base/process.h"
#include "topofs/base/settings.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define DAEMON_FD PROCESS_FIRST_PASSED_FD
#define FILE_CHECK_INTERVAL SECOND

struct tls_helper {
    struct credentials credentials;
    struct connection *connection; /* or NULL. ZooKeeper's client has one at a time */
    char *distrust;                /* from refusal_foresee, or NULL */
    struct tls_news files;         /* the last that was sent */
    msec next_check;
};

static void tell(const struct tls_news *news)
{
    send(DAEMON_FD, news, sizeof *news, MSG_NOSIGNAL);
}

static void tell_of_files(struct tls_helper *helper, bool always)
{
    g_autofree char *trouble = credentials_trouble(&helper->credentials);
    struct tls_news news = { TLS_FILES, .expires = credentials_expiry(&helper->credentials) };
    if (trouble || helper->distrust)
        g_strlcpy(news.trouble, trouble ? trouble : helper->distrust, sizeof news.trouble);
    if (always || news.expires != helper->files.expires ||
        strcmp(news.trouble, helper->files.trouble) != 0)
        tell(&news);
    helper->files = news;
}

static void tell_of_connection(struct tls_helper *helper)
{
    const struct connection *connection = helper->connection;
    struct tls_news news = { TLS_UNREACHABLE, .request = connection->request };
    if (connection->has_answer) {
        news.kind = TLS_ACCEPTED;
        g_clear_pointer(&helper->distrust, g_free);
    } else if (connection->refusal != REFUSAL_NONE) {
        news.kind = TLS_REFUSED;
        g_strlcpy(news.trouble, connection->trouble, sizeof news.trouble);
    }
    if (connection->has_answer || connection->refusal == REFUSAL_OF_US)
        credentials_note_answer(&helper->credentials, connection->identity, connection->has_answer);
    tell_of_files(helper, false);
    tell(&news);
}

static void end_connection(struct tls_helper *helper)
{
    if (helper->connection && !helper->connection->has_answer)
        tell_of_connection(helper);
    g_clear_pointer(&helper->connection, connection_free);
}

static void check_files(struct tls_helper *helper)
{
    const struct connection *connection = helper->connection;
    if (credentials_refresh(&helper->credentials, false)) {
        g_clear_pointer(&helper->distrust, g_free);
        if (connection && connection->has_answer)
            helper->distrust =
                refusal_foresee(connection->ssl, &connection->request, &helper->credentials);
    }
    tell_of_files(helper, false);
    helper->next_check = clock_steady() + FILE_CHECK_INTERVAL;
}

/* Returns false once the daemon has gone. */
static bool take_request(struct tls_helper *helper)
{
    struct tls_request request;
    int client = process_receive_fd(DAEMON_FD, &request, sizeof request);
    end_connection(helper);
    if (client < 0)
        return false;
    credentials_refresh(&helper->credentials, true);
    helper->connection = connection_open(&request, client, &helper->credentials);
    return true;
}

static bool run_once(struct tls_helper *helper)
{
    struct connection *connection = helper->connection;
    struct pollfd sockets[1 + CONNECTION_SOCKETS] = { { .fd = DAEMON_FD, .events = POLLIN } };
    if (connection)
        connection_prepare_poll(connection, sockets + 1);
    poll(sockets, connection ? G_N_ELEMENTS(sockets) : 1, clock_poll_timeout(helper->next_check));

    if (connection) {
        bool had_answer = connection->has_answer;
        connection_advance(connection, sockets + 1, &helper->credentials);
        if (connection->has_answer && !had_answer)
            tell_of_connection(helper);
    }
    if (sockets[0].revents && !take_request(helper))
        return false;
    if (helper->connection && helper->connection->has_ended)
        end_connection(helper);
    if (clock_steady() >= helper->next_check)
        check_files(helper);
    return true;
}

int main(int argc, char **argv)
{
    if ((argc != 2 && argc != 4) || isfdtype(DAEMON_FD, S_IFSOCK) != 1) {
        (void)fputs(TLS_PROGRAM " is for topofs and topofs-supervisor to start\n", stderr);
        return EXIT_USAGE;
    }
    prctl(PR_SET_NAME, TLS_PROGRAM);
    /* A core file would hold the key. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    (void)signal(SIGPIPE, SIG_IGN);

    struct tls_helper helper = {
        .credentials = { argv[1], argv[2], argc == 4 ? argv[3] : NULL },
        .next_check = clock_steady() + FILE_CHECK_INTERVAL,
    };
    credentials_refresh(&helper.credentials, true);
    tell_of_files(&helper, true);
    while (run_once(&helper))
        continue;
    credentials_clear(&helper.credentials);
    g_free(helper.distrust);
    return EXIT_SUCCESS;
}
