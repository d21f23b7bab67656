/* Feeds files to a fuzz target, without libFuzzer. */
#include "../fuzz.h"

static bool replay(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (file == NULL)
        return false;
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    /* Exactly as large as the input, so that ASan sees a read past its end. */
    uint8_t *data = size >= 0 ? malloc(size > 0 ? (size_t)size : 1) : NULL;
    bool read = data != NULL && fseek(file, 0, SEEK_SET) == 0 &&
                fread(data, 1, (size_t)size, file) == (size_t)size;
    fclose(file);
    if (read)
        LLVMFuzzerTestOneInput(data, (size_t)size);
    free(data);
    return read;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!replay(argv[i])) {
            fprintf(stderr, "cannot read the seed %s\n", argv[i]);
            return 1;
        }
    }
    return argc > 1 ? 0 : 2;
}
