#include "run/refusals.h"

#include "run/state.h"

#include <ctype.h>
#include <string.h>

#define MAX_HOSTS 5

static void keep(struct strings *hosts, const struct host *host)
{
    struct host_text text = host_text(host);
    if (hosts->count < MAX_HOSTS && !strings_contain(strings_view(hosts), text.text))
        strings_add(hosts, text.text);
}

/* The summary must not talk the user into opening a private network. One port of the user's own
 * machine is the exception, if it was asked of the proxy. */
static bool is_worth_allowing(const struct host *host, bool through_proxy)
{
    const char *last_dot = strrchr(host->name, '.');
    if (host_names_loopback(host))
        return through_proxy && host->is_address;
    if (host->is_address)
        return address_is_public(&host->address);
    return isalnum((unsigned char)host->name[0]) && !(last_dot && strcmp(last_dot, ".arpa") == 0);
}

void refusals_note(struct run *run, const struct sandbox_attempt *attempt)
{
    bool through_proxy = strcmp(attempt->call, "proxy") == 0;
    bool is_lookup = strcmp(attempt->detail, "dns") == 0;
    bool is_tcp = strncmp(attempt->detail, "tcp", strlen("tcp")) == 0;
    struct host host;
    if (!(through_proxy || is_lookup || is_tcp) || !host_parse(bytes_str(attempt->target), &host) ||
        secrets_find(run->secrets, bytes_str(attempt->target)) != NULL)
        return;
    if (hosts_allow_some_port(&run->confinement.allowed, &host)) {
        if (!through_proxy)
            keep(&run->refusals.bypassed, &host);
    } else if (is_worth_allowing(&host, through_proxy)) {
        if (!host.is_address && (host.port == 80 || host.port == 443))
            host.port = 0; /* One often redirects to the other. */
        keep(&run->refusals.unlisted, &host);
    }
}

const struct refusals *run_refusals(const struct run *run)
{
    return &run->refusals;
}
