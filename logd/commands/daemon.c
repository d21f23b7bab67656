#include "commands/daemon.h"

#include "base/program.h"
#include "base/signer.h"
#include "base/thread.h"
#include "base/url_file.h"
#include "base/variables.h"
#include "commands/folder.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define PEM_MAX_BYTES (1024 * 1024)

const struct option_spec daemon_options[] = {
    {"listen", "HOST:PORT", "where to listen; port 0 picks a free one", OPTION_LASTING},
    {"tls-cert", "FILE", "serve HTTPS with this PEM certificate chain", OPTION_LASTING},
    {"tls-key", "FILE", "and this unencrypted PEM key", OPTION_LASTING},
    {"host-name", "NAME", "accept this Host header, as behind a reverse proxy",
     OPTION_LASTING | OPTION_REPEATS},
    {"user", "NAME", "when started as root, become this user", OPTION_LASTING},
    {"max-connections", "N", "beyond these, the longest idle is closed (default 2048)",
     OPTION_LASTING},
    {"request-timeout", "SECONDS", "for a request to arrive, plus 1 for each 64 KiB (default 20)",
     OPTION_LASTING},
    {0},
};

static enum status read_tls(struct daemon *daemon, const struct options *options, struct error *err)
{
    const char *certificate = options_get(options, "tls-cert"),
               *key = options_get(options, "tls-key");
    if ((certificate == NULL) != (key == NULL))
        return error_set(err, ST_USAGE, "--tls-cert and --tls-key go together");
    if (certificate == NULL)
        return ST_OK;
    if (file_read_text(certificate, PEM_MAX_BYTES, &daemon->certificate, err) != ST_OK ||
        file_read_text(key, PEM_MAX_BYTES, &daemon->key, err) != ST_OK)
        return error_status(err);
    daemon->config.tls_certificate = buffer_str(&daemon->certificate);
    daemon->config.tls_key = buffer_str(&daemon->key);
    return ST_OK;
}

static unsigned worker_count(void)
{
    size_t count = thread_cores();
    return count > 2 ? (unsigned)count : 2;
}

enum status daemon_listen(struct daemon *daemon, const struct options *options, const char *address,
                          struct error *err)
{
    struct server_limits limits = server_default_limits();
    uint64_t connections = limits.connections;
    variables_warn_of_environment();
    if ((address == NULL || options_get(options, "listen") != NULL) &&
        options_require(options, "listen", &address, err) != ST_OK)
        return error_status(err);
    if (options_number(options, "max-connections", (struct option_range){1, 1000000}, &connections,
                       err) != ST_OK ||
        options_thousandths(options, "request-timeout", (struct option_range){100, 3600000},
                            &limits.request_ms, err) != ST_OK ||
        read_tls(daemon, options, err) != ST_OK)
        return error_status(err);
    limits.connections = (unsigned)connections;
    daemon->config.limits = limits;
    daemon->config.hosts = options_list(options, "host-name", NULL);
    daemon->config.workers = worker_count();
    return listener_open(address, &daemon->listener, err);
}

enum status daemon_enter(struct daemon *daemon, const struct confine_config *config,
                         struct error *err)
{
    daemon->folder = config->folder;
    enum status st = confine(config, &daemon->confinement, err);
    if (st == ST_OK)
        st = folder_lock(config->folder, &daemon->lock_fd, err);
    if (st == ST_OK) /* Remove the address that a killed daemon may have left. */
        url_file_withdraw(config->folder);
    return st;
}

static struct server *_Atomic running;

static void on_signal(int number)
{
    struct server *server = running;
    (void)number;
    if (server != NULL)
        server_stop(server); /* NOLINT(bugprone-signal-handler): it only writes to an eventfd. */
}

static void list_control(void *lists, const char *name, bool in_force)
{
    struct buffer *list = (struct buffer *)lists + in_force;
    buffer_printf(list, "%s%s", list->len > 0 ? ", " : "", name);
}

static void announce(const struct daemon *daemon, const char *what, const char *url)
{
    struct buffer lists[2] = {{0}};
    confinement_each(&daemon->confinement, list_control, lists);
    program_say("serving %s at %s; in force: %s%s%s", what, url, buffer_str(&lists[1]),
                lists[0].len > 0 ? "; NOT in force: " : "", buffer_str(&lists[0]));
    buffer_free(&lists[0]);
    buffer_free(&lists[1]);
}

enum status daemon_serve(struct daemon *daemon, const char *what, const char *result,
                         struct error *err)
{
    struct path url = path_format("http%s://%s", daemon->config.tls_key != NULL ? "s" : "",
                                  daemon->listener.address);
    struct server *server;
    enum status st = server_open(&daemon->config, &daemon->listener, &server, err);
    if (st != ST_OK)
        return st;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    running = server;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    announce(daemon, what, url.text);
    st = url_file_publish(daemon->folder, url.text, err);
    if (st != ST_OK && !daemon->requires_url_file) {
        program_say("%s", err->message);
        st = ST_OK;
    }
    if (st == ST_OK) {
        puts(result != NULL ? result : url.text);
        fflush(stdout);
        server_run(server);
    }
    running = NULL;
    /* Remove the address before the port is free for another program to take. */
    url_file_withdraw(daemon->folder);
    server_close(server);
    return st;
}

void daemon_close(struct daemon *daemon)
{
    listener_close(&daemon->listener);
    buffer_free(&daemon->certificate);
    secret_buffer_free(&daemon->key);
    if (daemon->lock_fd >= 0)
        close(daemon->lock_fd);
}
