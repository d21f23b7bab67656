/* The "host" of these tests is a network namespace of their own, with listeners on every address
 * that a step is told to reach. */
#include "unit/sandbox_rig.h"

#include "sandbox/observe/dns.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/ipv6.h>

#define PORT 8080
#define PYTHON(code) "python3 -S - <<'END'\nfrom _socket import *\nimport os\n" code "\nEND"

static struct pollfd listeners[3];
static bool have_host;

static bool listen_on(struct pollfd *listener, int type, const void *address, socklen_t len)
{
    int fd = socket(*(const sa_family_t *)address, type | SOCK_CLOEXEC, 0);
    *listener = (struct pollfd){fd, POLLIN, 0};
    return fd >= 0 && bind(fd, address, len) == 0 && (type == SOCK_DGRAM || listen(fd, 9) == 0);
}

static bool make_host(void)
{
    if (unshare(CLONE_NEWNET) != 0)
        return false;
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq v4 = {.ifr_name = "lo:1"};
    struct sockaddr_in address = {AF_INET, .sin_addr = {inet_addr("192.0.2.1")}};
    memcpy(&v4.ifr_addr, &address, sizeof address);
    struct in6_ifreq v6 = {.ifr6_prefixlen = 128, .ifr6_ifindex = (int)if_nametoindex("lo")};
    inet_pton(AF_INET6, "2001:db8::1", &v6.ifr6_addr);
    const struct sockaddr_in6 any = {AF_INET6, .sin6_port = htons(PORT)};
    const struct sockaddr_un abstract = {AF_UNIX, "\0host"};
    int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(control, SIOCSIFFLAGS, &up) == 0 && ioctl(control, SIOCSIFADDR, &v4) == 0 &&
           listen_on(&listeners[0], SOCK_STREAM, &any, sizeof any) &&
           listen_on(&listeners[1], SOCK_DGRAM, &any, sizeof any) &&
           listen_on(&listeners[2], SOCK_STREAM, &abstract, sizeof(sa_family_t) + 5) &&
           ioctl(listeners[0].fd, SIOCSIFADDR, &v6) == 0;
}

static void need_host(void)
{
    if (have_host)
        return;
    print_message("A network namespace for the test takes root and IPv6.\n");
    skip();
}

static void reaching_out_is_evidence(void **state)
{
    static const struct {
        const char *name, *script, *evidence, *detail;
    } rows[] = {
        {"tcp", ": >/dev/tcp/192.0.2.1/8080; : >/dev/tcp/2001:db8::1/8080",
         "network blocked connect 192.0.2.1:8080 ENETUNREACH\n"
         "network blocked connect ?2001:db8::1?:8080 E*\n",
         "tcp"},
        {"udp", PYTHON("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('192.0.2.1', 8080))"),
         "network blocked send 192.0.2.1:8080 ENETUNREACH\n", "udp"},
        {"sendmsg",
         PYTHON("socket(AF_INET6, SOCK_DGRAM).sendmsg([b'x'], [], 0, ('2001:db8::1', 8080))"),
         "network blocked send ?2001:db8::1?:8080 E*\n", "udp"},
        {"loopback", ": >/dev/tcp/127.0.0.1/8080",
         "network blocked connect 127.0.0.1:8080 ECONNREFUSED\n", "tcp"},
        {"not blocking", PYTHON("s = socket(AF_INET6); s.setblocking(0); s.connect(('::1', 8080))"),
         "network blocked connect ?::1?:8080 ECONNREFUSED\n", "tcp"},
        {"loopback datagram", "echo >/dev/udp/127.0.0.1/8080",
         "network blocked send 127.0.0.1:8080 ECONNREFUSED\n", "udp"},
        {"name", "getent ahosts one.invalid; getent hosts two.invalid",
         "network blocked resolve one.invalid ECONNREFUSED\n"
         "network blocked resolve two.invalid ECONNREFUSED\n",
         "dns"},
        {"own resolver",
         PYTHON("s = socket(AF_INET, SOCK_DGRAM); s.connect(('" DNS_SERVER "', 53))\n"
                "os.write(s.fileno(), b'id\\1\\0\\0\\1' + bytes(6) + "
                "b'\\1a\\7invalid\\0\\0\\1\\0\\1')"),
         "network blocked resolve a.invalid ECONNREFUSED\n", "dns"},
        {"unix",
         PYTHON("socket(AF_UNIX).connect_ex('\\0host'); socket(AF_UNIX).connect_ex('../tmp/s')"),
         "network blocked connect @host ECONNREFUSED\nnetwork blocked connect /tmp/s ENOENT\n",
         "unix"},
    };
    struct rig *rig = *state;
    need_host();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct sandbox_result *result = rig_shell(rig, rows[i].script);
        rig_expect(rig, rows[i].name, rows[i].evidence);
        assert_string_equal(result->evidence[SANDBOX_NETWORK].targets[0].detail, rows[i].detail);
    }
    assert_int_equal(poll(listeners, COUNT_OF(listeners), 0), 0);
}

static void a_steps_own_servers_are_not(void **state)
{
    struct rig *rig = *state;
    need_host();
    rig_shell(rig, PYTHON("for family, at in (AF_INET, ('localhost', 8080)), (AF_UNIX, 's'):\n"
                          "    assert socket(family).connect_ex(at)\n"
                          "    s = socket(family); s.bind(at); s.listen()\n"
                          "    socket(family).connect(at)\n"
                          "a = socket(AF_INET, SOCK_DGRAM); a.bind(('', 0))\n"
                          "b = socket(AF_INET, SOCK_DGRAM); b.sendto(b'x', a.getsockname())\n"
                          "a.sendto(*a.recvfrom(1))\n"
                          "getaddrinfo(gethostname(), 99); print(b.recv(1))"));
    assert_string_equal(rig_output(rig), "b'x'\n");
    rig_expect(rig, "own servers", "");
}

static void a_socket_in_a_mount_is_noted(void **state)
{
    struct rig *rig = *state;
    struct pollfd listener;
    const struct sockaddr_un address = {AF_UNIX, "tools/socket"};
    assert_true(listen_on(&listener, SOCK_STREAM, &address, sizeof address));
    rig_host("chmod 777 tools/socket");
    rig_shell(rig, PYTHON("os.chdir(os.environ['TOOLS']); socket(AF_UNIX).connect('socket')\n"
                          "socket(AF_UNIX).bind('new')"));
    close(listener.fd);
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

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(reaching_out_is_evidence),
        RIG_TEST(a_steps_own_servers_are_not),
        RIG_TEST(a_socket_in_a_mount_is_noted),
        cmocka_unit_test(only_whole_queries_have_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    have_host = make_host();
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
