#include "bench/tool/commands.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
        &append_command, &proofs_command, &fill_command, &limit_command, &empty_command, NULL};
    static const struct program program = {"nightlog-bench", "Loads and limits for the benchmarks",
                                           commands};
    return program_main(&program, argc, argv);
}
