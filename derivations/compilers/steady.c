/* Preloaded below nvcc, to hide from NVIDIA's tools what they would copy into objects: the process
 * id (in temporary names), a source file's time (in line tables), both its path and the process id
 * (in the module id), and the names of ptxas's files. Other programs, such as the host compiler, see
 * the truth. */
#include "wrapper.h"

#include <errno.h>
#include <sys/syscall.h>

/* Above the kernel's limit, so that a signal sent to it reaches no process. */
static pid_t steady_pid = 0x7fffffff;

static bool is_nvidia_tool(void) {
    static const char *const tools[] = {
        "nvcc.real", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink",
    };
    for (size_t i = 0; i < sizeof tools / sizeof *tools; i++)
        if (strcmp(program_invocation_short_name, tools[i]) == 0)
            return true;
    return false;
}

/* Adds a preprocessed text, less its line markers and blank lines. */
static uint64_t hash_code(uint64_t hash, const char *path) {
    FILE *text = fopen(path, "r");
    char *line = NULL;
    for (size_t size; text && getline(&line, &size, text) > 0;)
        if (strncmp(line, "# ", 2) != 0 && line[strspn(line, " \n")])
            hash = hash_text(hash, line);
    if (text)
        fclose(text);
    free(line);
    return hash;
}

/* The tool that makes the module id takes it from the source's path, and from its own process id
 * if the unit exports nothing. Both now stand for the wrapper's name for the unit, and its text. */
__attribute__((constructor)) static void choose_module_id(int count, char **arguments) {
    const char *unit = getenv("SPECNIX_UNIT");
    if (!unit || !is_nvidia_tool())
        return;
    uint64_t hash = hash_text(EMPTY_HASH, unit);
    char **path = NULL, *text = NULL;
    bool makes_id = false;
    for (int i = 1; i < count; i++) {
        const char *ending = strrchr(arguments[i], '.');
        makes_id |= strcmp(arguments[i], "--gen_module_id_file") == 0;
        if (strcmp(arguments[i - 1], "--orig_src_path_name") == 0)
            path = &arguments[i];
        else if (strcmp(arguments[i - 1], "--orig_src_file_name") == 0)
            hash = hash_text(hash, arguments[i]);
        else if (ending && strcmp(ending, ".ii") == 0)
            text = arguments[i];
    }
    if (!makes_id || !path || !text)
        return;
    hash = hash_code(hash, text);
    steady_pid = 0x40000000 | hash >> 34;
    if (asprintf(path, "/%016" PRIx64 "/%s", hash, basename(*path)) < 0)
        abort();
}

/* Since CUDA 13, `ptxas -g` records the names of its files, which nvcc numbers by the arch list. */
static const char *const steady_names[] = {"specnix-unit.ptx", "specnix-unit.cubin"};
static const char *true_names[2];

__attribute__((constructor)) static void rename_files(int count, char **arguments) {
    bool records = false;
    for (int i = 1; i < count; i++)
        records |= strcmp(arguments[i], "-g") == 0;
    for (int i = 1; i < count && records && strcmp(program_invocation_short_name, "ptxas") == 0; i++) {
        const char *ending = strrchr(arguments[i], '.');
        bool is_output = strcmp(arguments[i - 1], "-o") == 0;
        if (!true_names[is_output] && (is_output || (ending && strcmp(ending, ".ptx") == 0))) {
            true_names[is_output] = arguments[i];
            arguments[i] = (char *)steady_names[is_output];
        }
    }
}

static const char *true_name(const char *path) {
    for (int i = 0; i < 2; i++)
        if (true_names[i] && strcmp(path, steady_names[i]) == 0)
            return true_names[i];
    return path;
}

FILE *fopen(const char *path, const char *mode) { return fopen64(true_name(path), mode); }

pid_t getpid(void) { return is_nvidia_tool() ? steady_pid : syscall(SYS_getpid); }

static int steady_stat(const char *path, void *result) {
    struct stat *status = result;
    if (syscall(SYS_newfstatat, AT_FDCWD, true_name(path), status, 0) != 0)
        return -1;
    if (is_nvidia_tool())
        status->st_atim = status->st_mtim = status->st_ctim = (struct timespec){.tv_sec = 1};
    return 0;
}

int stat(const char *path, struct stat *status) { return steady_stat(path, status); }
int stat64(const char *path, struct stat64 *status) { return steady_stat(path, status); }

/* What programs call that were linked against a glibc before 2.33, as NVIDIA's are. */
int __xstat(int version, const char *path, void *status) { return steady_stat(path, status); }
int __xstat64(int version, const char *path, void *status) { return steady_stat(path, status); }
