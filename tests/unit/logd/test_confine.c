/* Confines a child, and has it try what the daemon must not be able to do. */
#include "base/files.h"
#include "confine/confine.h"
#include "unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_LANDLOCK 77

static struct path scratch, inside, outside;

static bool creates(const char *folder)
{
    return open(path_join(folder, "new").text, O_WRONLY | O_CREAT, 0600) >= 0;
}

static bool writes_inside(void)
{
    return creates(inside.text);
}

static bool writes_outside(void)
{
    return creates(scratch.text);
}

static bool reads_outside(void)
{
    return open(outside.text, O_RDONLY) >= 0;
}

static bool removes_outside(void)
{
    return unlink(outside.text) == 0;
}

static bool opens_a_socket(void)
{
    return socket(AF_INET, SOCK_STREAM, 0) >= 0;
}

static bool opens_a_unix_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

/* If the call got as far as the kernel, it would find no such file. */
static bool reaches_exec(void)
{
    return execl(path_join(inside.text, "absent").text, "absent", (char *)NULL) < 0 &&
           errno != EPERM;
}

static bool signals_its_parent(void)
{
    return kill(getppid(), 0) == 0;
}

static void *nothing(void *argument)
{
    return argument;
}

static bool starts_a_thread(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

#ifndef __SANITIZE_ADDRESS__ /* The sanitizer itself needs both. */
static bool forks(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0;
}

static bool maps_code(void)
{
    return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
           MAP_FAILED;
}
#endif

enum mode {
    FREE,
    CONFINED,
    CONNECTING
};

static bool succeeds(bool (*attempt)(void), enum mode mode)
{
    struct error err;
    int status;
    REQUIRE_OK(file_replace(&io_system, outside.text, bytes_str("outside"), 0600, &err), err);
    pid_t child = fork();
    if (child == 0) {
        struct confine_config config = {.folder = inside.text, .connects = mode == CONNECTING};
        struct confinement in_force = {.landlock = true, .seccomp = true};
        if ((mode != FREE && confine(&config, &in_force, &err) != ST_OK) || !in_force.seccomp)
            _exit(2);
        _exit(!in_force.landlock ? NO_LANDLOCK : attempt());
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status),
            "the child died");
    if (WEXITSTATUS(status) == NO_LANDLOCK) {
        print_message("this kernel has no Landlock\n");
        skip();
    }
    REQUIRE(WEXITSTATUS(status) <= 1, "it could not be confined");
    return WEXITSTATUS(status) == 1;
}

static void confinement_takes_all_that_is_not_needed(void **state)
{
    static const struct {
        const char *name;
        bool (*attempt)(void);
        bool confined, connecting;
    } cases[] = {
        {"write in the folder", writes_inside, true, true},
        {"start a thread", starts_a_thread, true, true},
        {"write outside", writes_outside, false, false},
        {"read outside", reads_outside, false, false},
        {"remove outside", removes_outside, false, false},
        {"open a socket", opens_a_socket, false, true},
        {"open a Unix socket", opens_a_unix_socket, false, false},
        {"run a program", reaches_exec, false, false},
        {"signal another process", signals_its_parent, false, false},
#ifndef __SANITIZE_ADDRESS__
        {"fork", forks, false, false},
        {"map code", maps_code, false, true},
#endif
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        REQUIRE(succeeds(cases[i].attempt, FREE), "%s: fails even unconfined", cases[i].name);
        REQUIRE(succeeds(cases[i].attempt, CONFINED) == cases[i].confined, "%s", cases[i].name);
        REQUIRE(succeeds(cases[i].attempt, CONNECTING) == cases[i].connecting, "%s, with witnesses",
                cases[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(confinement_takes_all_that_is_not_needed)};
    scratch = path_format("/tmp/nightlog-confine-XXXXXX");
    if (mkdtemp(scratch.text) == NULL)
        return 1;
    inside = path_join(scratch.text, "data");
    outside = path_join(scratch.text, "other");
    int failed = mkdir(inside.text, 0700) != 0 || cmocka_run_group_tests(tests, NULL, NULL);
    folder_remove(scratch.text);
    return failed;
}
