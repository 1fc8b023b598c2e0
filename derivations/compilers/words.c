/* Reads a command line as its compiler will: with response files and variables in their places. */
#include "wrapper.h"

#include <ctype.h>
#include <stdarg.h>

/* gcc gives up at the same count, which ends a response file that names itself. */
static int response_files_left = 2000;

static void *checked(void *memory) {
    if (!memory)
        abort();
    return memory;
}

void push(struct words *words, const char *word) {
    words->at = checked(realloc(words->at, (words->count + 2) * sizeof *words->at));
    words->at[words->count++] = (char *)word;
    words->at[words->count] = NULL;
}

char *format(const char *pattern, ...) {
    char *text;
    va_list values;
    va_start(values, pattern);
    int length = vasprintf(&text, pattern, values);
    va_end(values);
    return checked(length < 0 ? NULL : text);
}

/* Null unless it is a plain file: what is read from a pipe would be lost to the compiler. */
char *read_file(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "r") : NULL;
    if (!file)
        return NULL;
    char *text = checked(malloc(status.st_size + 1));
    text[fread(text, 1, status.st_size, file)] = 0;
    fclose(file);
    return text;
}

bool starts(const char *word, const char *start) { return strncmp(word, start, strlen(start)) == 0; }

/* `list` has a space between its entries. One that ends in `*` stands for all that start so. */
bool is_one_of(const char *word, const char *list) {
    for (size_t length; (length = strcspn(list, " ")); list += length + (list[length] == ' ')) {
        bool is_start = list[length - 1] == '*';
        if (strncmp(word, list, length - is_start) == 0 && (is_start || !word[length]))
            return true;
    }
    return false;
}

bool has(char **word, const char *list) {
    while (*word && !is_one_of(*word, list))
        word++;
    return *word;
}

bool mentions(char **word, const char *text) {
    while (*word && !strstr(*word, text))
        word++;
    return *word;
}

/* If `**word` is one of the options: its value, which follows it in the same word, after `=`, or in
 * the next word. In the last case `*word` moves on. Only -D, -I, -o and -x take it with no `=`. */
const char *value_of(char ***word, const char *options) {
    for (size_t length; (length = strcspn(options, " ")); options += length + (options[length] == ' ')) {
        if (strncmp(**word, options, length) != 0)
            continue;
        const char *rest = **word + length;
        if (*rest == '=')
            return rest + 1;
        if (*rest && length == 2 && strchr("DIox", options[1]))
            return rest;
        if (!*rest && (*word)[1])
            return *++*word;
    }
    return NULL;
}

size_t count_hip_sources(char **word) {
    const char *language = "none", *value;
    size_t count = 0;
    for (; *word; word++) {
        if ((value = value_of(&word, "-x")))
            language = value;
        else if (word[1] && is_one_of(*word, "-o -D -U -I -L -MF -MT -MQ -MJ -include -include-pch -imacros "
                                             "-isystem -iquote -idirafter -isysroot --sysroot -target -mllvm "
                                             "-Xclang -Xlinker -Xarch_* -Xassembler -Xpreprocessor -Xoffload-linker"))
            word++;
        else if (**word != '-' || !(*word)[1])
            count += is_one_of(language, "hip") ||
                     (is_one_of(language, "none") && (value = strrchr(*word, '.')) && is_one_of(value, ".hip"));
    }
    return count;
}

struct words split(const char *text) {
    struct words words = {checked(calloc(1, sizeof(char *))), 0};
    char *to = checked(malloc(strlen(text) + 1));
    while (*(text += strspn(text, " \t\r\n\f\v"))) {
        push(&words, to);
        for (char quote = 0; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (*text == '\\' && text[1])
                *to++ = *++text;
            else if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = quote ? 0 : *text;
            else
                *to++ = *text;
        }
        *to++ = 0;
    }
    return words;
}

static void expand(enum driver driver, char **word, struct words *options) {
    for (; *word; word++) {
        const char *named = driver == NVCC ? value_of(&word, "-optf --options-file")
                            : **word == '@' ? *word + 1
                                            : NULL;
        if (!named) {
            push(options, *word);
            continue;
        }
        char *files = format("%s", named), *text;
        for (char *file; (file = strsep(&files, driver == NVCC ? "," : ""));)
            if (response_files_left-- > 0 && (text = read_file(file)))
                expand(driver, split(text).at, options);
    }
}

struct words all_options(enum driver driver, char **arguments) {
    const char *before = getenv("NVCC_PREPEND_FLAGS"), *after = getenv("NVCC_APPEND_FLAGS");
    struct words options = split("");
    if (driver == NVCC && before)
        expand(driver, split(before).at, &options);
    expand(driver, arguments, &options);
    if (driver == NVCC && after)
        expand(driver, split(after).at, &options);
    return options;
}
