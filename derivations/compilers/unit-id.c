/* Names a unit: alike wherever it is built and for whichever arches, and unlike any other unit.
 *
 * nvcc and clang put such a name into symbols. Two units with one name do not link, or, in two
 * libraries, run each other's kernels. */
#include "wrapper.h"

#include <search.h>

#define JOB_OPTIONS "-t --threads -parallel-jobs --offload-jobs"
#define OUTPUT_OPTIONS "-o --output-file -MF -MT -MQ -MJ --dependency-output --dependency-target-name"
#define SYSTEM_FOLDERS "/usr/local/cuda/include /usr/local/cuda/include/cccl /usr/include"
#define SOURCE_ENDINGS ".cu .cuh .hip .c .cc .cpp .cxx .C .h .hh .hpp .hxx"

/* The folders to look for headers in, the code that was found, and the paths that were tried. */
static struct words folders, code;
static void *seen, *missing, *texts;
/* Whether to follow every include that there is, and into the root. */
static bool follows_all;

/* Hashes a word without the folder that rpm builds in. */
static uint64_t hash_word(uint64_t hash, const char *word) {
    const char *base = getenv("RPM_BUILD_DIR"), *at = base && *base ? strstr(word, base) : NULL;
    return at ? hash_word(hash_text(hash, strndup(word, at - word)), at + strlen(base))
              : hash_text(hash, word);
}

/* Stands for the working folder and the options, less those that a unit may be built with or
 * without. For nvcc that leaves out macros, which count only where they are used. */
uint64_t command_id(enum driver driver, char **word) {
    char *folder = getcwd(NULL, 0);
    uint64_t hash = hash_word(EMPTY_HASH, folder ? folder : "");
    for (; *word; word++) {
        bool is_thread_count = starts(*word, "-t") && !(*word)[2 + strspn(*word + 2, "0123456789")];
        if (!value_of(&word, ARCH_OPTIONS " " JOB_OPTIONS) && !is_thread_count &&
            !is_one_of(*word, "-### -dryrun --dryrun -v --verbose -flto=* --offload-compress -fno-temp-file") &&
            !(driver == NVCC && value_of(&word, "-D --define-macro")))
            hash = hash_word(hash, *word);
    }
    return hash;
}

/* Drops comments, blank lines and indents, so that a change to those costs no compile. */
static void strip(char *text) {
    char *to = text, gap = 0;
    for (char *from = text, *end; *from;) {
        if (starts(from, "//")) {
            from = strchrnul(from, '\n');
        } else if (starts(from, "/*") && (end = strstr(from + 2, "*/"))) {
            from = end + 2;
            gap = gap ? gap : ' ';
        } else if (strchr(" \t\r\n", *from)) {
            gap = *from++ == '\n' || gap == '\n' ? '\n' : ' ';
        } else {
            if (gap && to > text)
                *to++ = gap;
            gap = 0;
            char first = *to++ = *from++;
            for (bool open = first == '"' || first == '\''; open && *from && *from != '\n';) {
                open = *from != first;
                if (*from == '\\' && from[1])
                    *to++ = *from++;
                *to++ = *from++;
            }
        }
    }
    *to = 0;
}

static int compare(const void *left, const void *right) { return strcmp(left, right); }
static bool add_file(const char *path);

static void add_header(const char *includer, const char *directive) {
    const char *open = strpbrk(directive, "\"<"), *slash = strrchr(includer, '/');
    if (!open)
        return;
    char *name = strndup(open + 1, strcspn(open + 1, "\">"));
    int beside = slash && *name != '/' ? slash + 1 - includer : 0;
    bool found = (*open == '"' || *name == '/') && add_file(format("%.*s%s", beside, includer, name));
    for (size_t i = 0; (follows_all || !found) && i < folders.count; i++)
        found = add_file(format("%s/%s", folders.at[i], name));
}

/* Follows only those includes that the compiler is sure to follow, on the host or on a device.
 * Another may name a file that the build is making just now, and the id would depend on a race. */
static void add_headers(const char *path, const char *text) {
    uint64_t unsure = 0, of_device = 0; /* a bit for each open condition */
    for (const char *line = text, *end; *line; line = end + (*end != 0)) {
        end = strchrnul(line, '\n');
        if (*line != '#')
            continue;
        char *directive = strndup(line + 1, end - line - 1);
        directive += *directive == ' ';
        if (starts(directive, "if")) {
            bool is_guard = (starts(directive, "ifndef") || starts(directive, "if !defined")) &&
                            (starts(end, "\n#define") || starts(end, "\n# define"));
            of_device = of_device << 1 | (strstr(directive, "__CUDA_ARCH__") ||
                                          strstr(directive, "__HIP_DEVICE_COMPILE__"));
            unsure = unsure << 1 | !(is_guard || (of_device & 1));
        } else if (starts(directive, "el")) {
            unsure |= ~of_device & 1;
        } else if (starts(directive, "endif")) {
            unsure >>= 1, of_device >>= 1;
        } else if ((follows_all || !unsure) && (starts(directive, "include") || starts(directive, "import"))) {
            add_header(path, directive);
        }
    }
}

/* Adds a file and its headers, and says whether it exists. */
static bool add_file(const char *path) {
    if ((!follows_all && starts(path, "/usr/")) || tfind(path, &missing, compare))
        return false;
    if (tfind(path, &seen, compare))
        return true;
    char *text = read_file(path);
    tsearch(path, text ? &seen : &missing, compare);
    if (!text)
        return false;
    strip(text);
    /* A cycle of includes through `..` has ever new paths. */
    if (*(char **)tsearch(text, &texts, compare) == text) {
        push(&code, text);
        add_headers(path, text);
    }
    return true;
}

static bool is_used(const char *definition, struct words definitions) {
    char *name = strndup(definition, strcspn(definition, "=("));
    /* nvcc takes a list of them. */
    bool used = strchr(definition, ',');
    for (size_t i = 0; !used && i < code.count; i++)
        used = strstr(code.at[i], name);
    for (size_t i = 0; !used && i < definitions.count; i++)
        used = strstr(strchrnul(definitions.at[i], '='), name);
    return used;
}

/* A macro may be left out of the id only if no header that could be included mentions it. */
static void add_all_headers(struct words sources) {
    follows_all = true;
    seen = texts = NULL;
    for (char *list = format(SYSTEM_FOLDERS); list;)
        push(&folders, strsep(&list, " "));
    for (size_t i = 0; i < sources.count; i++)
        add_file(sources.at[i]);
}

/* Stands for the command, its sources and their own headers. */
uint64_t unit_id(enum driver driver, char **options) {
    struct words sources = {0}, definitions = {0};
    const char *value, *language = "none";
    for (char **word = options; *word; word++) {
        if ((value = value_of(&word, "-I --include-path -iquote -isystem --system-include"))) {
            for (char *list = format("%s", value); list;)
                push(&folders, strsep(&list, driver == NVCC ? "," : ""));
        } else if ((value = value_of(&word, "-D --define-macro"))) {
            push(&definitions, value);
        } else if ((value = value_of(&word, "-x --x"))) {
            language = value;
        } else if (!value_of(&word, OUTPUT_OPTIONS) && **word != '-' && (value = strrchr(*word, '.'))) {
            if (is_one_of(value, SOURCE_ENDINGS) || is_one_of(language, "cu hip"))
                push(&sources, *word);
        }
    }
    for (size_t i = 0; i < sources.count; i++)
        add_file(sources.at[i]);

    uint64_t hash = command_id(driver, options);
    for (size_t i = 0; i < code.count; i++)
        hash = hash_text(hash, code.at[i]);
    for (size_t i = 0; driver == NVCC && i < definitions.count; i++) {
        if (!follows_all && !is_used(definitions.at[i], definitions))
            add_all_headers(sources);
        if (is_used(definitions.at[i], definitions))
            hash = hash_word(hash, definitions.at[i]);
    }
    return hash;
}

/* clang 17's new driver passes no id on, and the compiler would make one from the source's inode. */
void push_cuid(struct words *command, char **options, uint64_t id) {
    const char *words = has(options, "--offload-new-driver")
        ? "--start-no-unused-arguments -cuid=%1$016" PRIx64 " -Xclang -cuid=%1$016" PRIx64 " --end-no-unused-arguments"
        : "-cuid=%016" PRIx64;
    for (char **word = split(format(words, id)).at; *word; word++)
        push(command, *word);
}
