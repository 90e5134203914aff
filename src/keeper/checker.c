#include "checker.h"

#include "exec_check.h"
#include "port_check.h"

struct checker {
    struct port_check *port; /* NULL unless the check is tcp or http */
    struct exec_check exec;
    struct check_result result;
};

struct checker *checker_new(const struct worker_config *config)
{
    struct checker *checker = g_new0(struct checker, 1);
    enum heartbeat_kind kind = config->spec->heartbeat;
    if (kind == HEARTBEAT_TCP || kind == HEARTBEAT_HTTP)
        checker->port = port_check_new(config, &checker->result);
    checker->exec = exec_check_new(config, &checker->result);
    return checker;
}

void checker_free(struct checker *checker)
{
    checker_cancel(checker);
    g_clear_pointer(&checker->port, port_check_free);
    g_free(checker);
}

void checker_set_host(struct checker *checker, const char *host)
{
    if (checker->port)
        port_check_set_host(checker->port, host);
}

void checker_begin(struct checker *checker)
{
    if (checker->port)
        port_check_begin(checker->port);
    else
        exec_check_begin(&checker->exec);
}

void checker_expire(struct checker *checker)
{
    if (checker->port)
        port_check_expire(checker->port);
    else
        exec_check_expire(&checker->exec);
}

void checker_cancel(struct checker *checker)
{
    if (checker->port)
        port_check_cancel(checker->port);
    else
        exec_check_cancel(&checker->exec);
    check_result_clear(&checker->result);
}

struct pollfd checker_pollfd(const struct checker *checker)
{
    return checker->port ? port_check_pollfd(checker->port) : (struct pollfd){ .fd = -1 };
}

void checker_advance(struct checker *checker)
{
    if (checker->port)
        port_check_advance(checker->port);
}

void checker_collect(struct checker *checker, pid_t child)
{
    if (checker->port)
        port_check_collect(checker->port, child);
    else
        exec_check_collect(&checker->exec, child);
}

msec checker_run_timers(struct checker *checker)
{
    return checker->port ? port_check_run_timers(checker->port) : NEVER;
}

struct check_result checker_take_result(struct checker *checker)
{
    struct check_result result = checker->result;
    checker->result = (struct check_result){ 0 };
    return result;
}
