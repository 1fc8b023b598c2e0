/* Stands in front of gcc, nvcc or clang, which lies beside it with `.real` after its name. It keeps
 * the machine and the run out of what the compiler writes, and offers the command to the engine. */
#include "wrapper.h"

#include <errno.h>
#include <ftw.h>
#include <sys/auxv.h>
#include <sys/file.h>

#define ENGINE "/run/specnix"
#define TEMPORARY "/tmp/specnix-compile"
/* Unset in a build script, `whole` once the engine has seen the command, `nested` below a compiler. */
#define STATE "SPECNIX_COMPILE"
#define NO_ARCH "no GPU architecture is named: %s, and a build never guesses one. %s"
#define NAME_AMD_ARCH "Pass --offload-arch, or in CMake set GPU_TARGETS or CMAKE_HIP_ARCHITECTURES"
#define NAME_NVIDIA_ARCH                                                                           \
    "Pass one such as -arch=sm_90, or in CMake set CMAKE_CUDA_ARCHITECTURES. In a spec, "          \
    "%{gpu_target_arch} follows `specnix build --arch`"

static _Noreturn void fail(const char *problem) {
    fprintf(stderr, "%s: error: %s\n", program_invocation_short_name, problem);
    exit(1);
}

static _Noreturn void run(const char *program, struct words command, char **arguments) {
    while (*arguments)
        push(&command, *arguments++);
    execv(program, command.at);
    fail(format("cannot run %s: %m", program));
}

/* What `native` gives would be taken for the result on every other machine. */
static void refuse_native(enum driver driver, char **options) {
    static const char *const cpu_options[][2] = {
        {"-march", "x86-64-v3"}, {"-mtune", "generic"}, {"-mcpu", "generic"}};
    for (size_t i = 0; i < 3 && driver != NVCC; i++) {
        const char *option = cpu_options[i][0], *last = "", *value;
        for (char **word = options; *word; word++)
            if ((value = value_of(&word, option)))
                last = value;
        if (is_one_of(last, "native native+*"))
            fail(format("%s=native would build for this machine's processor alone. Name one, as in %s=%s",
                        option, option, cpu_options[i][1]));
    }
    for (char **word = options; *word; word++) {
        const char *value = value_of(&word, "-arch --gpu-architecture --offload-arch --cuda-gpu-arch");
        if (value && strstr(value, "native"))
            fail(format(NO_ARCH, "`native` asks for this machine's GPU",
                        driver == NVCC ? NAME_NVIDIA_ARCH : NAME_AMD_ARCH));
    }
}

/* gcc draws a random number for link-time optimisation and for coverage. */
static void steady_gcc(char **options, struct words *command) {
    if (!has(options, "-flto* --coverage -coverage -ftest-coverage -fprofile-*") ||
        has(options, "-frandom-seed* -xlto"))
        return;
    /* A link may name temporary files, so there the output alone counts. */
    char *output[] = {NULL, NULL};
    for (char **word = options; *word && !*output && !has(options, "-c -S"); word++)
        *output = (char *)value_of(&word, "-o");
    push(command, format("-frandom-seed=%016" PRIx64, command_id(GCC, *output ? output : options)));
}

static int remove_leftover(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    return walk->level ? remove(path) : 0;
}

static void steady_nvcc(char **options) {
    /* nvcc names its temporary files by process id, and those names reach the object. With one id
     * for all, each command needs a folder to itself. The compiler inherits the lock. */
    char *folder = format(TEMPORARY "/%016" PRIx64, command_id(NVCC, options));
    mkdir(TEMPORARY, 0777);
    mkdir(folder, 0777);
    int lock = open(folder, O_RDONLY);
    if (lock < 0 || flock(lock, LOCK_EX) || nftw(folder, remove_leftover, 8, FTW_DEPTH | FTW_PHYS))
        fail(format("cannot use %s: %m", folder));
    setenv("TMPDIR", folder, true);

    const char *preload = getenv("LD_PRELOAD");
    setenv("LD_PRELOAD", format("/usr/lib/specnix/libsteady.so%s%s", preload ? ":" : "", preload ? preload : ""), true);
    char *unit = format("%016" PRIx64, unit_id(NVCC, options));
    setenv("SPECNIX_UNIT", unit, true);
    if (has(options, "-dryrun --dryrun"))
        fprintf(stderr, "#$ SPECNIX_UNIT=%s\n", unit);
}

/* With no arch named, clang would take gfx906. */
static void guess_no_arch(char **options, size_t sources, struct words *command) {
    const char *needs_one = NULL;
    for (char **word = options; *word; word++)
        if (is_one_of(*word, "-fgpu-rdc -fno-gpu-rdc"))
            needs_one = is_one_of(*word, "-fgpu-rdc") ? *word : NULL;
    if (has(options, "--offload-device-only --cuda-device-only"))
        needs_one = "--offload-device-only";
    if (needs_one && (sources || has(options, "--hip-link")))
        fail(format(NO_ARCH, format("%s needs one", needs_one), NAME_AMD_ARCH));
    if (!sources || has(options, "--offload-host-only --cuda-host-only"))
        return;
    /* hipcc compiles all C++ as HIP, CMake's trials too, and a unit with no GPU code needs no arch.
     * clang opens this file only for a unit that has some, and so fails. */
    const char *added[] = {"--start-no-unused-arguments", "--offload-host-only", "-Xclang",
                           "-fcuda-include-gpubinary", "-Xclang",
                           format("/" NO_ARCH, "this unit has GPU code", NAME_AMD_ARCH),
                           "--end-no-unused-arguments"};
    for (size_t i = 0; i < sizeof added / sizeof *added; i++)
        push(command, added[i]);
}

static void steady_clang(char **options, struct words *command) {
    size_t sources = count_hip_sources(options);
    /* clang would make the id from all options, the arches among them. A command with several
     * sources keeps clang's own, since they would share ours. */
    if (sources == 1 && !has(options, "-cuid=* -fuse-cuid=*"))
        push_cuid(command, options, unit_id(CLANG, options));
    if (!has(options, "--offload-arch=* --cuda-gpu-arch=* --offload=*"))
        guess_no_arch(options, sources, command);
    /* A precompiled header would hold the times of its sources. */
    if (has(options, "-emit-pch c-header c++-header -xc-header -xc++-header")) {
        push(command, "-Xclang");
        push(command, "-fno-pch-timestamp");
    }
}

/* The engine's program comes with its own loader, unless it is static. */
static _Noreturn void ask_engine(enum driver driver, const char *called, char **arguments) {
    const char *names[] = {"gcc", "nvcc", "clang"};
    const char *words[] = {ENGINE "/ld.so", "--library-path", ENGINE, ENGINE "/specnix",
                           "__compile",     names[driver],    called};
    struct words command = {0};
    for (size_t i = access(words[0], F_OK) ? 3 : 0; i < sizeof words / sizeof *words; i++)
        push(&command, words[i]);
    run(*command.at, command, arguments);
}

int main(int count, char **arguments) {
    char self[4096] = "";
    if (count < 1 || readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        fail(format("cannot find the compiler behind its wrapper: %m"));
    const char *name = basename(self), *called = (char *)getauxval(AT_EXECFN), *state = getenv(STATE);
    enum driver driver = starts(name, "nvcc") ? NVCC : starts(name, "clang") ? CLANG : GCC;
    bool is_first = !state || !*state;
    arguments = with_settings(driver, arguments + 1, is_first);
    char **options = all_options(driver, arguments).at;
    refuse_native(driver, options);

    /* gfortran renames the modules that it writes, which no cached compile may. */
    if (is_first && !strstr(name, "gfortran") && access(ENGINE, F_OK) == 0)
        ask_engine(driver, called, arguments);

    /* A compiler takes its language, and the place of its parts, from its first argument. */
    char *compiler = format("%s.real", self);
    struct words command = {0};
    push(&command, driver == NVCC ? compiler : called);
    if (driver == GCC)
        steady_gcc(options, &command);
    else if (driver == NVCC)
        steady_nvcc(options);
    else if (!(state && is_one_of(state, "nested")) && !(*arguments && starts(*arguments, "-cc1")))
        steady_clang(options, &command);
    setenv(STATE, "nested", true);
    run(compiler, command, arguments);
}
