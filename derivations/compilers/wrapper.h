/* What the parts of the compiler wrapper share. See docs/compile-cache.md in specnix. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARCH_OPTIONS                                                                               \
    "-gencode --generate-code -arch --gpu-architecture -code --gpu-code --offload-arch "           \
    "--no-offload-arch --cuda-gpu-arch --amdgpu-target"

enum driver { GCC, NVCC, CLANG };

/* A list of texts that ends in a null pointer. The wrapper is short-lived, and frees nothing. */
struct words {
    char **at;
    size_t count;
};

/* words.c */
void push(struct words *words, const char *word);
char *format(const char *pattern, ...);
char *read_file(const char *path);
bool starts(const char *word, const char *start);
bool is_one_of(const char *word, const char *list);
bool has(char **word, const char *list);
bool mentions(char **word, const char *text);
const char *value_of(char ***word, const char *options);
struct words split(const char *text);
size_t count_hip_sources(char **word);
struct words all_options(enum driver driver, char **arguments);

/* settings.c */
char **with_settings(enum driver driver, char **arguments, bool is_first);

/* unit-id.c */
uint64_t command_id(enum driver driver, char **options);
uint64_t unit_id(enum driver driver, char **options);
void push_cuid(struct words *command, char **options, uint64_t id);

/* FNV-1a, which is to tell units apart and not to withstand an attack. */
#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)
static inline uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}
