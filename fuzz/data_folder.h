/* A scratch data folder whose one segment is given, on a disk whose syncs are free. */
#ifndef NIGHTLOG_FUZZ_DATA_FOLDER_H
#define NIGHTLOG_FUZZ_DATA_FOLDER_H

#include "base/signer.h"
#include "fuzz.h"
#include "log/log.h"

#include <sodium.h>
#include <unistd.h>

static struct path data_folder;

static void remove_data_folder(void)
{
    folder_remove(data_folder.text);
}

/* The seeds are signed by this log's key, whose seed is all zeroes. */
static inline const struct log_config *data_folder_with(struct bytes segment)
{
    static const uint8_t seed[KEY_BYTES];
    static struct log_config config;
    struct signer *key;
    struct error err;
    if (config.signer_count == 0) {
        FUZZ_CHECK(sodium_init() >= 0);
        FUZZ_CHECK(signer_create(bytes_str("log.invalid/v1"), seed, &key, &err) == ST_OK);
        data_folder = path_format("%s/nightlog-fuzz-XXXXXX",
                                  access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
        FUZZ_CHECK(mkdtemp(data_folder.text) != NULL && atexit(remove_data_folder) == 0);
        config = (struct log_config){.store = {&io_system, data_folder.text, STORE_SEGMENT_BYTES},
                                     .signers = {key},
                                     .signer_count = 1};
    }
    remove_data_folder();
    FUZZ_CHECK(folder_make(&io_system, path_join(data_folder.text, FOLDER_SEGMENTS).text, 0700,
                           &err) == ST_OK);
    FUZZ_CHECK(file_create(&io_system, segment_path(data_folder.text, 0).text, segment, 0600,
                           &err) == ST_OK);
    return &config;
}

#endif
