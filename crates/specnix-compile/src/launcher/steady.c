/* What the launcher preloads below nvcc. Outside a sandbox the working folder differs too, and it
 * goes into the module id of a unit that exports nothing. */
#include <steady.c>

char *getcwd(char *buffer, size_t size) {
    const char *named = getenv("PWD");
    char own[4096];
    if (!(named && getenv("SPECNIX_UNIT") && is_nvidia_tool()))
        named = syscall(SYS_getcwd, own, sizeof own) < 0 ? NULL : own;
    if (named && size && strlen(named) >= size)
        return errno = ERANGE, NULL;
    if (named && !buffer)
        buffer = malloc(size ? size : strlen(named) + 1);
    return named && buffer ? strcpy(buffer, named) : NULL;
}
