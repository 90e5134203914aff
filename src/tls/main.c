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
/* A connection can outlive both certificates, so trials show what the next one would meet. */
#define TRIAL_INTERVAL HOUR

struct tls_helper {
    struct credentials credentials;
    struct connection *connection; /* or NULL. ZooKeeper's client has one at a time */
    struct connection *trial;      /* or NULL */
    char *distrust;                /* why we refused the server in the last trial, or NULL */
    msec server_expires;
    struct tls_news files; /* the last that was sent */
    msec next_check;
    msec next_trial;
};

static void tell(const struct tls_news *news)
{
    send(DAEMON_FD, news, sizeof *news, MSG_NOSIGNAL);
}

static void tell_of_files(struct tls_helper *helper, bool always)
{
    g_autofree char *trouble = credentials_trouble(&helper->credentials);
    struct tls_news news = { TLS_FILES, .expires = credentials_expiry(&helper->credentials),
                             .server_expires = helper->server_expires };
    if (trouble || helper->distrust)
        g_strlcpy(news.trouble, trouble ? trouble : helper->distrust, sizeof news.trouble);
    if (always || news.expires != helper->files.expires ||
        news.server_expires != helper->files.server_expires ||
        strcmp(news.trouble, helper->files.trouble) != 0)
        tell(&news);
    helper->files = news;
}

static void note_outcome(struct tls_helper *helper, const struct connection *connection)
{
    if (connection->has_answer) {
        helper->server_expires = connection_server_expiry(connection);
        g_clear_pointer(&helper->distrust, g_free);
    }
    if (connection->has_answer || connection->refusal == REFUSAL_OF_US)
        credentials_note_answer(&helper->credentials, connection->identity, connection->has_answer);
    tell_of_files(helper, false);
}

static void tell_of_connection(struct tls_helper *helper)
{
    const struct connection *connection = helper->connection;
    struct tls_news news = { TLS_UNREACHABLE, .request = connection->request };
    if (connection->has_answer) {
        news.kind = TLS_ACCEPTED;
    } else if (connection->refusal != REFUSAL_NONE) {
        news.kind = TLS_REFUSED;
        g_strlcpy(news.trouble, connection->trouble, sizeof news.trouble);
    }
    note_outcome(helper, connection);
    tell(&news);
}

static void end_trial(struct tls_helper *helper)
{
    const struct connection *trial = helper->trial;
    if (trial->refusal == REFUSAL_OF_SERVER) {
        g_free(helper->distrust);
        helper->distrust = g_strconcat("the next connection would fail: ", trial->trouble, NULL);
    }
    note_outcome(helper, trial);
    g_clear_pointer(&helper->trial, connection_free);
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
    if (credentials_refresh(&helper->credentials, false))
        helper->next_trial = 0;
    if (clock_steady() >= helper->next_trial && connection && connection->has_answer) {
        g_clear_pointer(&helper->trial, connection_free);
        helper->trial = connection_open_trial(&connection->request, &helper->credentials);
        helper->next_trial = clock_steady() + TRIAL_INTERVAL;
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
    struct pollfd sockets[1 + 2 * CONNECTION_SOCKETS] = { { .fd = DAEMON_FD, .events = POLLIN } };
    struct pollfd *of_connection = sockets + 1;
    struct pollfd *of_trial = of_connection + CONNECTION_SOCKETS;
    connection_prepare_poll(connection, of_connection);
    connection_prepare_poll(helper->trial, of_trial);
    poll(sockets, G_N_ELEMENTS(sockets), clock_poll_timeout(helper->next_check));

    if (helper->trial && !helper->trial->has_ended)
        connection_advance(helper->trial, of_trial, &helper->credentials);
    if (helper->trial && (helper->trial->has_ended || helper->trial->has_answer))
        end_trial(helper);
    if (connection) {
        bool had_answer = connection->has_answer;
        connection_advance(connection, of_connection, &helper->credentials);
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
    /* If these go to every process of a daemon, it still needs us to end its session. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);

    struct tls_helper helper = {
        .credentials = { argv[1], argv[2], argc == 4 ? argv[3] : NULL },
        .next_check = clock_steady() + FILE_CHECK_INTERVAL,
        .next_trial = clock_steady() + TRIAL_INTERVAL,
    };
    credentials_refresh(&helper.credentials, true);
    tell_of_files(&helper, true);
    while (run_once(&helper))
        continue;
    g_clear_pointer(&helper.trial, connection_free);
    credentials_clear(&helper.credentials);
    g_free(helper.distrust);
    return EXIT_SUCCESS;
}
