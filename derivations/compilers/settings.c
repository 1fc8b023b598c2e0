/* Carries a target's settings to the compilers, past a build system that would not pass them on. */
#include "wrapper.h"

/* The options that take the place of a command's own list of arches. */
#define ARCHES "SPECNIX_ARCH_OPTIONS"
/* Options for each nvcc. */
#define NVCC_OPTIONS "SPECNIX_NVCC_OPTIONS"
/* A linker's version script, for each shared library that has none of its own. */
#define VERSION_SCRIPT "SPECNIX_VERSION_SCRIPT"

static void append(struct words *command, char **word) {
    while (*word)
        push(command, *word++);
}

static bool takes_arches(enum driver driver, const char *arches, char **options) {
    if (!starts(arches, "--offload-arch"))
        /* With these, nvcc takes only one arch. */
        return driver == NVCC && !has(options, "-ptx --ptx -cubin --cubin -E --preprocess -M -MM -optix-ir --optix-ir");
    return driver == CLANG && (count_hip_sources(options) || has(options, "--hip-link --offload-arch=gfx*"));
}

/* Response files and variables may name arches too, so the result holds their words in their place. */
static char **with_arches(enum driver driver, const char *arches, char **options) {
    struct words command = split(arches);
    bool links_late = false;
    for (char **word = options; *word; word++) {
        const char *value = value_of(&word, ARCH_OPTIONS);
        if (value)
            links_late |= strstr(value, "lto_") != NULL;
        else if (driver == NVCC && is_one_of(*word, "-dlto --dlink-time-opt") && !has(options, "-dlink --device-link"))
            links_late = true;
        else
            push(&command, *word);
        /* What is passed on to another tool is not ours to read. */
        if (!value && word[1] && is_one_of(*word, "-Xptxas -Xnvlink -Xcompiler -Xlinker -Xclang"))
            push(&command, *++word);
    }
    for (char **word = command.at, *code; links_late && *word && starts(*word, "-gencode="); word++)
        if ((code = strstr(*word, "code=sm_")))
            *word = format("%.*scode=lto_%s", (int)(code - *word), *word, code + strlen("code=sm_"));
    if (driver == NVCC) {
        unsetenv("NVCC_PREPEND_FLAGS");
        unsetenv("NVCC_APPEND_FLAGS");
    }
    return command.at;
}

/* `is_first` unless the command comes from another compiler, or has been here before. */
char **with_settings(enum driver driver, char **arguments, bool is_first) {
    const char *arches = getenv(ARCHES), *added = getenv(NVCC_OPTIONS), *script = getenv(VERSION_SCRIPT);
    if (!arches && !added && !script)
        return arguments;
    char **options = all_options(driver, arguments).at;
    bool forces = is_first && arches && takes_arches(driver, arches, options);
    struct words command = split(is_first && added && driver == NVCC ? added : "");
    append(&command, forces ? with_arches(driver, arches, options) : arguments);
    if (script && driver != NVCC && has(options, "-shared --shared") && !mentions(options, "-version-script"))
        push(&command, format("-Wl,--version-script=%s", script));
    return command.at;
}
