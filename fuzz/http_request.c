/* The input is what a client sends to the log: URL paths, queries, headers and all. The server is
 * the real one, on a thread and a loopback port of this process. */
#include "api/api.h"
#include "data_folder.h"

#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#define SEGMENT "tests/e2e/fixtures/logd/v1/segments/00000000000000000000.seg"

static struct api api;
static struct server *server;
static pthread_t loop;
static struct sockaddr_in address = {.sin_family = AF_INET};

static void *serve(void *unused)
{
    server_run(server);
    server_close(server);
    return unused;
}

static void stop(void)
{
    server_stop(server);
    pthread_join(loop, NULL);
    sequencer_stop(api.sequencer);
    log_close(api.log);
}

static void start(void)
{
    static struct server_config config;
    struct listener listener;
    struct buffer segment = {0};
    socklen_t len = sizeof address;
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    FUZZ_CHECK(file_read(SEGMENT, SIZE_MAX, &segment, &err) == ST_OK);
    api.log_config = data_folder_with(buffer_view(&segment));
    buffer_free(&segment);
    FUZZ_CHECK(log_open(api.log_config, &api.log, &err) == ST_OK);
    FUZZ_CHECK(log_resume(api.log, &err) == ST_OK);
    FUZZ_CHECK(sequencer_start(api.log, &api.sequencer, &err) == ST_OK);
    config = (struct server_config){.token = "the-token", .limits = server_default_limits()};
    config.limits.request_ms = 100;
    api_route(&api, &config);
    FUZZ_CHECK(listener_open("127.0.0.1:0", &listener, &err) == ST_OK);
    FUZZ_CHECK(getsockname(listener.fd, (struct sockaddr *)&address, &len) == 0);
    FUZZ_CHECK(server_open(&config, &listener, &server, &err) == ST_OK);
    FUZZ_CHECK(pthread_create(&loop, NULL, serve, NULL) == 0 && atexit(stop) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer reply = {0};
    uint8_t piece[4096];
    if (server == NULL)
        start();
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    FUZZ_CHECK(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    (void)!io_write_stream(fd, bytes_of(data, size));
    /* The request may be unfinished, so silence ends it. A reply that is missed harms nothing. */
    struct pollfd ready = {.fd = fd, .events = POLLIN};
    for (ssize_t n;
         poll(&ready, 1, reply.len == 0 ? 3 : 0) > 0 && (n = read(fd, piece, sizeof piece)) > 0;)
        buffer_append(&reply, bytes_of(piece, (size_t)n));
    /* A reset leaves no port waiting. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
    /* A commit, whose header begins so, never leaves without the token. */
    if (size == 0 || memmem(data, size, "the-token", 9) == NULL)
        FUZZ_CHECK(reply.len == 0 || memmem(reply.ptr, reply.len, "\xa4\x01\x27\x03", 4) == NULL);
    buffer_free(&reply);
    return 0;
}
