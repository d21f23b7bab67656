/* The odd cases of the network; tests/e2e/agent/test_matrix.py has the plain ones. */
#include "unit/sandbox_rig.h"

#include "sandbox/observe/dns.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PYTHON(code) "python3 -S - <<'END'\nfrom _socket import *\nimport os\n" code "\nEND"

static void a_write_to_a_connected_socket_is_seen(void **state)
{
    struct rig *rig = *state;
    if (unshare(CLONE_NEWNET) != 0) {
        print_message("A network namespace for the test takes root.\n");
        skip();
    }
    rig_shell(rig, "echo >/dev/udp/127.0.0.1/8080");
    rig_expect(rig, "datagram", "network blocked send 127.0.0.1:8080 ECONNREFUSED\n");
    rig_shell(rig, PYTHON("s = socket(AF_INET, SOCK_DGRAM); s.connect(('" DNS_SERVER "', 53))\n"
                          "os.write(s.fileno(), b'id\\1\\0\\0\\1' + bytes(6) + "
                          "b'\\1a\\7invalid\\0\\0\\1\\0\\1')"));
    rig_expect(rig, "own resolver", "network blocked resolve a.invalid ECONNREFUSED\n");
}

static void a_socket_that_appears_in_a_mount_is_noted(void **state)
{
    struct rig *rig = *state;
    const struct sockaddr_un address = {AF_UNIX, "tools/socket"};
    rig_open(rig);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(listener >= 0 &&
                bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
                listen(listener, 1) == 0,
            "listen");
    rig_host("chmod 777 tools/socket");
    rig_shell(rig, PYTHON("os.chdir(os.environ['TOOLS']); socket(AF_UNIX).connect('socket')\n"
                          "socket(AF_UNIX).bind('new')"));
    close(listener);
    rig_expect(rig, "socket",
               "filesystem blocked create ~/tools/new EROFS\n"
               "network noted connect ~/tools/socket\n");
}

static void only_whole_queries_have_a_name(void **state)
{
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0\1a\7invalid";
    char name[DNS_NAME_SIZE];
    (void)state;
    assert_true(dns_query_name(bytes_of(query, sizeof query), name));
    assert_string_equal(name, "a.invalid");
    for (size_t len = 0; len < sizeof query; len++)
        assert_false(dns_query_name(bytes_of(query, len), name));
    assert_true(dns_name_is_local("2.0.0.127.in-addr.arpa"));
    assert_false(dns_name_is_local("localhost.invalid"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_write_to_a_connected_socket_is_seen),
        RIG_TEST(a_socket_that_appears_in_a_mount_is_noted),
        cmocka_unit_test(only_whole_queries_have_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
