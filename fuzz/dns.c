#include "fuzz.h"

#include "sandbox/observe/dns.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char name[DNS_NAME_SIZE];
    if (!dns_query_name(bytes_of(data, size), name))
        return 0;
    FUZZ_CHECK(name[0] != '\0' && strlen(name) < size);
    dns_name_is_local(name);
    return 0;
}
