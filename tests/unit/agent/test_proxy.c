/* The proxy's decisions. Nothing here opens a socket. */
#include "unit/unit.h"

#include "sandbox/proxy/message.h"
#include "sandbox/proxy/upstream.h"

#include <string.h>

static struct host parsed(const char *text)
{
    struct host host;
    REQUIRE(host_parse(bytes_str(text), &host), "%s is refused", text);
    return host;
}

static void hosts_have_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"packages.invalid", "packages.invalid"},
        {"Packages.INVALID.:8443", "packages.invalid:8443"},
        {"192.0.2.7:80", "192.0.2.7:80"},
        {"2001:DB8:0::1", "[2001:db8::1]"},
        {"[2001:db8::1]:443", "[2001:db8::1]:443"},
        {"[::ffff:7f00:1]:80", "127.0.0.1:80"},
    };
    static const char *const refused[] = {
        "",           ".",           "a..invalid",     "*.invalid",       "https://a.invalid",
        "a.invalid/", "a.invalid:",  "a.invalid:0",    "a.invalid:65536", "a.invalid:80:80",
        "[::1",       "[::1]80",     "[a.invalid]",    "[192.0.2.7]",     "[fe80::1%eth0]:80",
        ":80",        "a b.invalid", "user@a.invalid",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = parsed(cases[i][0]);
        assert_string_equal(host_text(&host).text, cases[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct host host;
        REQUIRE(!host_parse(bytes_str(refused[i]), &host), "\"%s\" is accepted", refused[i]);
    }
}

static void only_listed_hosts_and_ports_are_allowed(void **state)
{
    static const struct {
        const char *wanted;
        bool allowed;
    } cases[] = {
        {"any.invalid:443", true},
        {"ANY.invalid.:22", true},
        {"one.invalid:443", true},
        {"one.invalid:80", false},
        {"sub.any.invalid:443", false},
        {"xany.invalid:443", false},
        {"any.invalid.invalid:1", false},
        {"127.0.0.1:8080", true},
        {"127.0.0.1:8081", false},
        {"localhost:8080", false},
        {"127.1:8080", false},
    };
    struct host items[] = {parsed("any.invalid"), parsed("one.invalid:443"),
                           parsed("127.0.0.1:8080")};
    const struct host_list list = {items, COUNT_OF(items)};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host wanted = parsed(cases[i].wanted);
        REQUIRE(hosts_allow(&list, &wanted) == cases[i].allowed, "%s", cases[i].wanted);
    }
}

static void inner_addresses_are_not_public(void **state)
{
    static const char *const inner[] = {
        "0.0.0.0",
        "0.1.2.3",
        "127.0.0.1",
        "127.255.255.255",
        "10.0.0.0",
        "10.255.255.255",
        "172.16.0.0",
        "172.31.255.255",
        "192.168.0.0",
        "192.168.255.255",
        "169.254.0.0",
        "169.254.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "192.0.0.192",
        "198.19.255.255",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "febf::1",
        "fec0::1",
        "fc00::1",
        "fdff::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "2002:7f00:1::",
        "2001::1",
    };
    static const char *const outer[] = {
        "1.0.0.0",         "9.255.255.255",   "11.0.0.0",          "126.255.255.255",
        "128.0.0.0",       "172.15.255.255",  "172.32.0.0",        "192.167.255.255",
        "192.169.0.0",     "169.253.255.255", "169.255.0.0",       "100.63.255.255",
        "100.128.0.0",     "223.255.255.255", "2001:db8::1",       "::ffff:192.0.2.1",
        "2002:c000:201::", "3fff::1",         "64:ff9b::c000:201",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(inner); i++) {
        struct host host = parsed(inner[i]);
        REQUIRE(host.is_address && !address_is_public(&host.address), "%s", inner[i]);
    }
    for (size_t i = 0; i < COUNT_OF(outer); i++) {
        struct host host = parsed(outer[i]);
        REQUIRE(host.is_address && address_is_public(&host.address), "%s", outer[i]);
    }
}

static void an_inner_address_must_itself_be_listed(void **state)
{
    static const struct {
        const char *resolved;
        bool allowed;
    } cases[] = {
        {"192.0.2.1:443", true}, {"10.0.0.5:443", true},  {"[::ffff:10.0.0.5]:443", true},
        {"10.0.0.5:22", false},  {"10.0.0.6:443", false}, {"127.0.0.1:443", false},
        {"[fd00::5]:22", true},  {"[::]:443", false},     {"169.254.1.1:443", false},
    };
    struct host items[] = {parsed("mirror.invalid"), parsed("10.0.0.5:443"), parsed("fd00::5")};
    const struct host_list list = {items, COUNT_OF(items)};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = parsed(cases[i].resolved);
        REQUIRE(hosts_allow_address(&list, &host.address, host.port) == cases[i].allowed, "%s",
                cases[i].resolved);
    }
}

static void requests_name_the_host_that_is_checked(void **state)
{
    static const char *const cases[][2] = {
        {"CONNECT a.invalid:443 HTTP/1.1\r\nHost: b.invalid\r\n\r\n", "a.invalid:443"},
        {"GET http://a.invalid HTTP/1.0\n\n", "a.invalid:80"},
        {"GET HTTP://a.invalid:81?x=/@b.invalid HTTP/1.1\r\n\r\n", "a.invalid:81"},
        {"GET http://a.invalid@b.invalid/ HTTP/1.1\r\n\r\n", "b.invalid:80"},
        {"GET https://[::1]/ HTTP/1.1\r\n\r\n", "[::1]:443"},
        {"CONNECT a.invalid HTTP/1.1\r\n\r\n", NULL},
        {"GET /path HTTP/1.1\r\nHost: a.invalid\r\n\r\n", NULL},
        {"GET ftp://a.invalid/ HTTP/1.1\r\n\r\n", NULL},
        {"GET http://a.invalid/\r HTTP/1.1\r\n\r\n", NULL},
        {"GET http://a.invalid/ HTTP/2\r\n\r\n", NULL},
        {"\r\n", NULL},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request request;
        bool valid = request_parse(bytes_str(cases[i][0]), &request);
        REQUIRE(valid == (cases[i][1] != NULL), "%s", cases[i][0]);
        if (valid)
            assert_string_equal(host_text(&request.host).text, cases[i][1]);
    }
}

static void forwarded_heads_end_the_connection(void **state)
{
    struct bytes in = bytes_str("POST http://a.invalid:81?q HTTP/1.1\r\nhost: b.invalid\r\n"
                                "Proxy-Authorization: x\r\n y\r\nConnection: keep-alive\r\n"
                                "Content-Length: 4\r\n\r\nbody");
    struct bytes head;
    struct request request;
    struct buffer out = {0};
    (void)state;
    REQUIRE(message_take_head(&in, &head) && request_parse(head, &request), "no request");
    assert_true(bytes_is(in, "body"));
    assert_false(message_take_head(&in, &head));
    request_forward(&request, &out);
    assert_string_equal(buffer_str(&out), "POST /?q HTTP/1.1\r\nHost: a.invalid:81\r\n"
                                          "Content-Length: 4\r\nConnection: close\r\n\r\n");
    buffer_clear(&out);
    assert_false(response_forward(bytes_str("HTTP/1.1 100 Continue\r\n\r\n"), &out));
    assert_true(response_forward(bytes_str("HTTP/1.1 200 OK\r\nKeep-Alive: 5\r\n\r\n"), &out));
    assert_string_equal(buffer_str(&out), "HTTP/1.1 100 Continue\r\n\r\n"
                                          "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
    buffer_free(&out);
}

static struct host pattern(const char *text)
{
    struct host host;
    struct error err;
    REQUIRE(host_parse_pattern(text, &host, &err) == ST_OK, "%s", err.message);
    return host;
}

static void a_wildcard_covers_subdomains_only(void **state)
{
    static const struct {
        const char *listed, *wanted;
        bool covers;
    } cases[] = {
        {"*.x.invalid", "a.x.invalid:443", true},
        {"*.X.invalid.", "a.b.x.invalid:1", true},
        {"*.x.invalid", "x.invalid:443", false},
        {"*.x.invalid", "badx.invalid:443", false},
        {"*.x.invalid", "a.x.invalid.y.invalid:443", false},
        {"*.x.invalid:443", "a.x.invalid:80", false},
        {"*.x.invalid:443", "a.x.invalid", false},
        {"*.x.invalid", "*.x.invalid:443", true},
        {"*.x.invalid", "*.a.x.invalid", true},
        {"*.a.x.invalid", "*.x.invalid", false},
        {"x.invalid", "*.x.invalid", false},
    };
    static const char *const refused[] = {
        "*",     "*.",          "*:443",      "*.com",         "*.com.",        "*.co.uk",
        "*.2.7", "*.192.0.2.7", "*x.invalid", "a.*.x.invalid", "*.*.x.invalid", "*.[::1]",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host listed = pattern(cases[i].listed), wanted = pattern(cases[i].wanted);
        REQUIRE(host_covers(&listed, &wanted) == cases[i].covers, "row %zu", i);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct host host;
        struct error err;
        REQUIRE(host_parse_pattern(refused[i], &host, &err) == ST_USAGE, "%s", refused[i]);
    }
}

static void the_users_proxy_is_read_from_its_url(void **state)
{
    static const char *const cases[][3] = {
        {"p.invalid:3128", "p.invalid:3128", ""},
        {"http://p.invalid/", "p.invalid:80", ""},
        {"http://a:b%40@[::1]:8", "[::1]:8", "YTpiQA=="},
        {"http://a:b@@p.invalid:8", "p.invalid:8", "YTpiQA=="},
        {"http://a@p.invalid:8", "p.invalid:8", "YTo="},
    };
    static const char *const refused[] = {"socks5://a:sesame@p.invalid", "https://p.invalid",
                                          "http://a:sesame@", "http://a:sesame", ""};
    struct upstream upstream;
    struct error err;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(upstream_parse(bytes_str(cases[i][0]), &upstream, &err), ST_OK);
        assert_string_equal(host_text(&upstream.host).text, cases[i][1]);
        assert_string_equal(upstream.credentials, cases[i][2]);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_int_equal(upstream_parse(bytes_str(refused[i]), &upstream, &err), ST_USAGE);
        assert_true(upstream.host.port == 0 && strstr(err.message, "sesame") == NULL);
    }
}

static void no_proxy_names_the_exceptions(void **state)
{
    static const struct {
        const char *no_proxy, *host;
        bool direct;
    } cases[] = {
        {NULL, "x.invalid:443", false},
        {"*", "x.invalid:443", true},
        {"y.invalid, X.invalid", "x.invalid:443", true},
        {"x.invalid", "a.x.invalid:443", true},
        {".x.invalid", "x.invalid:443", true},
        {"*.x.invalid", "a.x.invalid:443", true},
        {"x.invalid,,", "badx.invalid:443", false},
        {"x.invalid:80", "x.invalid:443", false},
        {"192.0.2.1/25", "192.0.2.7:443", true},
        {"192.0.2.0/25", "192.0.2.200:443", false},
        {"192.0.2.0/33", "192.0.2.0:443", false},
        {"2001:db8::/32", "[2001:db8::1]:443", true},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct upstreams all = {.tunnel.host = parsed("p.invalid:8"),
                                .exceptions = cases[i].no_proxy};
        struct host host = parsed(cases[i].host);
        REQUIRE((upstream_choose(&all, &host, true) == NULL) == cases[i].direct, "row %zu", i);
        assert_null(upstream_choose(&all, &host, false));
    }
}

static void only_unambiguous_requests_are_handed_on(void **state)
{
    static const struct {
        const char *method, *headers;
        int body_bytes; /* -1: it is ambiguous. */
    } cases[] = {
        {"GET", "Accept: */*\r\n", 0},
        {"PUT", "content-length:  12\r\n", 12},
        {"GET", "Content-Length: 12\r\n", -1},
        {"PUT", "Content-Length: 1\r\nContent-Length: 9\r\n", -1},
        {"PUT", "Content-Length: +1\r\n", -1},
        {"PUT", "Content-Length : 1\r\n", -1},
        {"PUT", "Transfer-Encoding: chunked\r\n", -1},
        {"GET", "A: b\r\rGET http://b.invalid/ HTTP/1.1\r\n", -1},
        {"GET", "A: b\r\n c: d\r\n", -1},
        {"OPTIONS", "Max-Forwards: 0\r\n", -1},
        {"TRACE", "", -1},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer head = {0};
        struct request request;
        uint64_t bytes;
        buffer_printf(&head, "%s http://a.invalid/ HTTP/1.1\r\n%s\r\n", cases[i].method,
                      cases[i].headers);
        assert_true(request_parse(buffer_view(&head), &request));
        int got = request_is_unambiguous(&request, &bytes) ? (int)bytes : -1;
        REQUIRE(got == cases[i].body_bytes, "row %zu: %d", i, got);
        buffer_free(&head);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(only_listed_hosts_and_ports_are_allowed),
        cmocka_unit_test(inner_addresses_are_not_public),
        cmocka_unit_test(an_inner_address_must_itself_be_listed),
        cmocka_unit_test(requests_name_the_host_that_is_checked),
        cmocka_unit_test(forwarded_heads_end_the_connection),
        cmocka_unit_test(a_wildcard_covers_subdomains_only),
        cmocka_unit_test(the_users_proxy_is_read_from_its_url),
        cmocka_unit_test(no_proxy_names_the_exceptions),
        cmocka_unit_test(only_unambiguous_requests_are_handed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
