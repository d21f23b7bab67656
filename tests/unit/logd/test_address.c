#include "bucket/address.h"
#include "unit/unit.h"

#include <string.h>

static const struct option_spec specs[] = {{"endpoint", "URL", "", 0}, {0}};

static void an_address_becomes_a_url_or_a_clear_error(void **state)
{
    static const struct {
        const char *store, *variable, *value;
        const char *want; /* The start of an object's URL, or a part of the message. */
    } cases[] = {
        {"s3://records/a/b/", "TZ", "", "https://records.s3.us-east-1.amazonaws.com/a/b/"},
        {"s3://records", "AWS_REGION", "eu-west-3", "https://records.s3.eu-west-3.amazonaws.com/"},
        {"s3://my.records/a", "AWS_DEFAULT_REGION", "cn-north-1",
         "https://s3.cn-north-1.amazonaws.com.cn/my.records/a/"},
        {"s3://records/a", "AWS_ENDPOINT_URL", "http://s3.invalid:9/",
         "http://s3.invalid:9/records/a/"},
        {"s3://records/", "AWS_ENDPOINT_URL_S3", "https://s3.invalid",
         "https://s3.invalid/records/"},
        {"s3://records", "AWS_ENDPOINT_URL", "s3.invalid", "is a URL such as"},
        {"s3://records", "AWS_REGION", "other.invalid/", "is not a region"},
        {"s3://records", "AWS_SECRET_ACCESS_KEY", "", "needs AWS_ACCESS_KEY_ID and"},
        {"s3://records", "AWS_SESSION_TOKEN", "a\nb", "line break"},
        {"records/a", "TZ", "", "not of the form"},
        {"s3://", "TZ", "", "not of the form"},
        {"s3://records/a/../b", "TZ", "", "not of the form"},
        {"s3://records//a", "TZ", "", "not of the form"},
        {"s3://records/a b", "TZ", "", "not of the form"},
    };
    static const struct options_syntax syntax = {.lists = {specs}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct options *options;
        struct address address;
        struct buffer url = {0};
        struct error err;
        clearenv();
        setenv("NIGHTLOG_HOME", "/nonexistent", 1);
        setenv("AWS_ACCESS_KEY_ID", "id", 1);
        setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
        setenv(cases[i].variable, cases[i].value, 1);
        REQUIRE_OK(options_parse(&syntax, 0, NULL, &options, &err), err);
        if (address_read(cases[i].store, options, &address, &err) == ST_OK) {
            buffer_printf(&url, "%s/%s", address.url, address.prefix);
            assert_string_equal(buffer_str(&url), cases[i].want);
        } else {
            REQUIRE(err.status == ST_USAGE && strstr(err.message, cases[i].want) != NULL, "%s: %s",
                    cases[i].store, err.message);
        }
        buffer_free(&url);
        options_free(options);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_address_becomes_a_url_or_a_clear_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
