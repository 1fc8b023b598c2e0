/* Runs a compiler of the machine with the names that a sandbox's wrapper would choose. It runs
 * under watch, so the files that it reads for a unit's id are among the action's. */
#include "wrapper.h"

int main(int count, char **arguments) {
    const char *kind = getenv("SPECNIX_DRIVER"), *place = getenv("SPECNIX_PLACE");
    enum driver driver = starts(kind, "nvcc") ? NVCC : starts(kind, "clang") ? CLANG : GCC;
    char **options = all_options(driver, ++arguments).at;
    struct words command = {0};
    push(&command, getenv("SPECNIX_COMPILER"));

    /* An id leaves this folder out. A unit with device code has its place in the checkout instead. */
    setenv("RPM_BUILD_DIR", getcwd(NULL, 0), true);
    uint64_t unit = place ? hash_text(unit_id(driver, options), place) : 0;
    if (driver == NVCC && place)
        fprintf(stderr, "#$ SPECNIX_UNIT=%016" PRIx64 "\n", unit);
    if (driver == CLANG && place && !mentions(options, "-cuid="))
        push_cuid(&command, options, unit);
    /* gcc draws a random number for these, also when nvcc runs it. */
    if (driver != CLANG && (mentions(options, "-flto") || mentions(options, "-coverage")) &&
        !mentions(options, "-frandom-seed"))
        push(&command, format("%s-frandom-seed=%016" PRIx64, driver == NVCC ? "-Xcompiler=" : "",
                              unit_id(driver, options)));

    while (*arguments)
        push(&command, *arguments++);
    execv(*command.at, command.at);
    perror(*command.at);
    return 127;
}
