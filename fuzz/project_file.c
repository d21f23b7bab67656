#include "run/project_file.h"
#include "fuzz.h"

#include <string.h>

/* Setting a value that a file already has, and removing another setting, spare all the rest. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct project_file file = {0}, again = {0};
    struct buffer text = {0};
    struct error err;
    if (project_file_parse(bytes_of(data, size), &file, &err) == ST_OK) {
        const struct project_setting *removed = project_setting_find(bytes_str("env"));
        buffer_append(&text, bytes_of(data, size));
        FUZZ_CHECK(project_file_set_folder(&text, file.folder, &err) == ST_OK);
        project_file_unset(&text, removed);
        FUZZ_CHECK(project_file_parse(buffer_view(&text), &again, &err) == ST_OK);
        size_t kept = 0;
        for (size_t i = 0; i < file.count; i++) {
            if (file.entries[i].setting == removed)
                continue;
            FUZZ_CHECK(kept < again.count);
            FUZZ_CHECK(again.entries[kept].setting == file.entries[i].setting);
            FUZZ_CHECK(strcmp(again.entries[kept++].value, file.entries[i].value) == 0);
        }
        FUZZ_CHECK(kept == again.count && strcmp(again.folder, file.folder) == 0);
    }
    project_file_free(&file);
    project_file_free(&again);
    buffer_free(&text);
    return 0;
}
