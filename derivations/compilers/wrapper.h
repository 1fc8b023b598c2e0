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
const char *value_of(char ***word, const char *options);
struct words all_options(enum driver driver, char **arguments);

/* unit-id.c */
uint64_t command_id(enum driver driver, char **options);
uint64_t unit_id(enum driver driver, char **options);

/* FNV-1a, which is to tell units apart and not to withstand an attack. */
#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)
static inline uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}
