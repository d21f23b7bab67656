#include "server/internal.h"
#include "unit/unit.h"

#include <string.h>

#define READS 3
#define POSTS 40

static void note_method(void *order, struct request *request)
{
    ((char *)order)[strlen(order)] = request->route->method[0];
}

static void posts_overtake_queued_reads_but_do_not_starve_them(void **state)
{
    static const struct route get = {"GET", "/", ROUTE_SLOW, note_method, 0};
    static const struct route post = {"POST", "/", ROUTE_SLOW, note_method, 0};
    static struct request requests[READS + POSTS];
    char order[READS + POSTS + 1] = "";
    struct server server = {
        .config = {.context = order, .workers = 1},
        .work = {.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER}};
    struct error err;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i] = (struct request){.server = &server, .route = i < READS ? &get : &post};
        workers_submit(&requests[i]);
    }
    assert_int_equal(workers_start(&server, &err), ST_OK);
    workers_stop(&server);
    assert_int_equal(strspn(order, "P"), 32);
    assert_string_equal(order + 32, "GPPPPPPPPGG");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(posts_overtake_queued_reads_but_do_not_starve_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
