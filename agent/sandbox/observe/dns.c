#include "sandbox/observe/dns.h"

#include <fnmatch.h>
#include <string.h>

#define RESPONSE_OR_OPCODE 0xf800
#define MAX_LABEL 63
#define EIGHT_ZEROES "0.0.0.0.0.0.0.0."

bool dns_query_name(struct bytes query, char out[DNS_NAME_SIZE])
{
    struct bytes skipped;
    uint64_t flags;
    uint64_t questions;
    if (!bytes_take(&query, 2, &skipped) || !bytes_take_be(&query, 2, &flags) ||
        !bytes_take_be(&query, 2, &questions) || !bytes_take(&query, 6, &skipped) ||
        (flags & RESPONSE_OR_OPCODE) || questions == 0)
        return false;
    for (size_t len = 0;;) {
        uint64_t label_len;
        struct bytes label;
        if (!bytes_take_be(&query, 1, &label_len) || label_len > MAX_LABEL)
            return false;
        if (label_len == 0)
            return len > 0;
        if (len > 0)
            out[len++] = '.';
        if (!bytes_take(&query, label_len, &label) ||
            !bytes_to_string(label, out + len, DNS_NAME_SIZE - len))
            return false;
        len += label.len;
    }
}

bool dns_name_is_local(const char *name)
{
    static const char *const patterns[] = {
        "localhost",
        "*.localhost",
        "*.127.in-addr.arpa",
        "0.0.0.0.in-addr.arpa",
        ("[01].0.0.0.0.0.0.0." EIGHT_ZEROES EIGHT_ZEROES EIGHT_ZEROES "ip6.arpa"),
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}
