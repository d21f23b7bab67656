#include "model/server.h"

#include "model/search.h"

#include <ctype.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define KEY_VARIABLE "OPENAI_API_KEY"
#define VULTR_KEY_VARIABLE "VULTR_INFERENCE_API_KEY"
#define VULTR_URL "https://api.vultrinference.com/v1"
#define CHAT_PATH "/chat/completions"

bool server_named(const struct options *options)
{
    return options_variable(options, SERVER_URL_VARIABLE) ||
           options_variable(options, VULTR_KEY_VARIABLE);
}

static bool is_one_word(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isgraph(text.ptr[i]))
            return false;
    return text.len > 0;
}

static enum status check_url(struct bytes url, struct error *err)
{
    struct bytes host = url;
    bool has_scheme = bytes_skip_prefix(&host, "http://") || bytes_skip_prefix(&host, "https://");
    struct bytes path = host;
    if (!bytes_take_until(&path, '/', &host))
        host = path;
    if (search_has(host, "@"))
        return error_set(err, ST_USAGE,
                         SERVER_URL_VARIABLE " holds a user name or password, which messages "
                                             "would show; put the key in " KEY_VARIABLE);
    if (!has_scheme || host.len == 0 || !is_one_word(url) || url.len > SERVER_URL_BYTES / 2)
        return error_set(err, ST_USAGE,
                         SERVER_URL_VARIABLE " must be a URL such as http://localhost:11434/v1");
    return ST_OK;
}

/* People paste the address with a slash, or with the whole path. A query stays at the end. */
static struct bytes set_urls(struct server *server, struct bytes url)
{
    struct bytes base = url;
    struct bytes query = url;
    query = bytes_take_until(&query, '?', &base) ? search_tail(url, base.len) : (struct bytes){0};
    while (search_drop_suffix(&base, "/") || search_drop_suffix(&base, CHAT_PATH))
        continue;
    snprintf(server->chat_url, sizeof server->chat_url, "%.*s" CHAT_PATH "%.*s", (int)base.len,
             (const char *)base.ptr, BYTES_ARG(query));
    snprintf(server->models_url, sizeof server->models_url, "%.*s/models%.*s", (int)base.len,
             (const char *)base.ptr, BYTES_ARG(query));
    return base;
}

static enum status set_key(struct server *server, const char *value, struct error *err)
{
    struct bytes key = bytes_trim(bytes_str(value));
    if (!is_one_word(key))
        return error_set(err, ST_USAGE, "%s must be one word of printable ASCII",
                         server->key_variable);
    server->key = sodium_malloc(key.len + 1);
    if (!server->key || !bytes_to_string(key, server->key, key.len + 1))
        return error_no_memory(err);
    return ST_OK;
}

enum status server_find(const struct options *options, struct server *out, struct error *err)
{
    *out = (struct server){0};
    if (!server_named(options))
        return error_set(err, ST_USAGE,
                         "no model server is set: set " SERVER_URL_VARIABLE ", with " KEY_VARIABLE
                         " if it needs a key, or " VULTR_KEY_VARIABLE);
    const char *named = options_variable(options, SERVER_URL_VARIABLE);
    struct bytes url = bytes_trim(bytes_str(named ? named : VULTR_URL));
    enum status st = check_url(url, err);
    if (st != ST_OK)
        return st;
    struct bytes base = set_urls(out, url);
    bool vultr = bytes_is(base, VULTR_URL);
    out->usual_url = search_drop_suffix(&base, "/v1");
    out->plain = bytes_skip_prefix(&base, "http://");
    out->key_variable =
        vultr && options_variable(options, VULTR_KEY_VARIABLE) ? VULTR_KEY_VARIABLE : KEY_VARIABLE;
    const char *key = options_variable(options, out->key_variable);
    return key ? set_key(out, key, err) : ST_OK;
}

void server_free(struct server *server)
{
    sodium_free(server->key);
    server->key = NULL;
}
