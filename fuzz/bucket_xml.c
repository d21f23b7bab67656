#include "bucket/xml.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct xml_reply reply = {0};
    struct error err;
    if (xml_reply_parse(bytes_of(data, size), &reply, &err) == ST_OK) {
        FUZZ_CHECK(reply.keys.len == 0 || reply.keys.ptr[reply.keys.len - 1] == '\n');
        /* Nothing expands beyond what a change of encoding explains. */
        FUZZ_CHECK(reply.keys.len + reply.token.len + reply.message.len <= 2 * size);
    }
    xml_reply_free(&reply);
    return 0;
}
