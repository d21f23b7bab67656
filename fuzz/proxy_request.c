#include "fuzz.h"

#include "sandbox/proxy/message.h"
#include "sandbox/proxy/upstream.h"

static void check_one_head(struct buffer *forwarded)
{
    struct bytes rest = buffer_view(forwarded);
    struct bytes head;
    FUZZ_CHECK(message_take_head(&rest, &head) && rest.len == 0);
    buffer_free(forwarded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    struct bytes head;
    struct request request;
    struct buffer out = {0};
    struct upstream upstream;
    struct error err;
    FUZZ_CHECK((upstream_parse(in, &upstream, &err) == ST_OK) == (upstream.host.port != 0));
    if (!message_take_head(&in, &head))
        return 0;
    FUZZ_CHECK(response_status(head) < 1000);
    response_forward(head, &out);
    buffer_free(&out);
    if (!request_parse(head, &request))
        return 0;
    struct host again;
    FUZZ_CHECK(host_parse(bytes_str(host_text(&request.host).text), &again));
    FUZZ_CHECK(again.port != 0 && hosts_allow(&(struct host_list){&again, 1}, &request.host));
    request_forward(&request, &out);
    check_one_head(&out);
    uint64_t body_bytes;
    if (request_is_unambiguous(&request, &body_bytes)) {
        request_forward_to_proxy(&request, "YTpi", &out);
        check_one_head(&out);
    }
    return 0;
}
