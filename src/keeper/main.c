/* topofs-keeper, which the supervisor starts once for each worker. */
#include "topofs/base/log.h"
#include "topofs/base/settings.h"
#include "topofs/keeper/keeper.h"

int main(int argc, char **argv)
{
    log_open(KEEPER_PROGRAM);
    if (argc == 3 && strcmp(argv[1], KEEPER_OPTION) == 0)
        return keeper_main(argv[2]);
    log_error("only topofs-supervisor starts this program: see topofs-supervisor(8)");
    return EXIT_USAGE;
}
