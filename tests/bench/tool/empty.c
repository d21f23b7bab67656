/* nightlog-bench empty: the least that a libmicrohttpd server can do, in the daemon's own mode. */
#include "bench/tool/commands.h"
#include "bench/tool/util.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>

static enum MHD_Result answer(void *response, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    (void)url, (void)method, (void)version, (void)upload, (void)upload_size;
    if (*state != NULL)
        return MHD_queue_response(connection, MHD_HTTP_OK, response);
    *state = response; /* A reply in the first call would close the connection. */
    return MHD_YES;
}

static int run_empty(const struct options *options)
{
    (void)options;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct MHD_Response *response =
        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, response, MHD_OPTION_SOCK_ADDR,
                         &address, MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, MHD_OPTION_END);
    if (response == NULL || daemon == NULL)
        die("cannot start libmicrohttpd");
    printf("http://127.0.0.1:%u\n", MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    while (MHD_run_wait(daemon, -1) == MHD_YES)
        continue;
    die("libmicrohttpd stopped");
}

const struct command empty_command = {
    .name = "empty",
    .usage = "",
    .summary = "Print a URL, and answer every request to it with an empty 200",
    .example = "nightlog-bench empty",
    .run = run_empty,
};
