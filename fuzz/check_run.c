/* A bundle, through the checker and into the report's rows. */
#include "cli/summary.h"
#include "fuzz.h"
#include "source/sources.h"

#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* This log has signed one run, of five commits. */
#define POLICY                                                                                     \
    "log log.invalid/fixture+92277bb2+Ab2AYJvsINW3Hd6Z2JFgMDyAKK2JTtiXi1nWpk9Xh7D3\n"              \
    "quorum none\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trust trust = {0};
    struct source *source = NULL;
    struct source_query latest = {0};
    struct run_facts facts;
    struct error err;
    int fd = memfd_create("bundle", MFD_CLOEXEC);
    FUZZ_CHECK(fd >= 0 && io_write_stream(fd, bytes_of(data, size)) == 0 && sodium_init() >= 0);
    FUZZ_CHECK(policy_parse(bytes_str(POLICY), &trust.policy, &err) == ST_OK);
    struct path path = path_format("/proc/self/fd/%d", fd);
    struct summary summary = summary_make(size % 2 == 1, true);
    struct observer observer = summary_observer(&summary);
    if (source_open_bundle(path.text, &source, &err) == ST_OK &&
        check_run(source, &latest, &trust, &observer, NULL, &facts, &err) == ST_OK)
        FUZZ_CHECK(strcmp(facts.run, "night") == 0 && (facts.commits == 5 || !facts.status));
    summary_free(&summary);
    source_close(source);
    trust_free(&trust);
    close(fd);
    return 0;
}
