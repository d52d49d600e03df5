/* What the test programs share. A check that fails ends the program, and names its line. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tcompress.h>

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, tcz_error()), _exit(1)))
#define OK(call) CHECK((call) == 0)
#define REFUSED(call, words) CHECK((call) == -1 && strstr(tcz_error(), words))
#define NOT_MADE(call, words) CHECK((call) == NULL && strstr(tcz_error(), words))
#define AXES(...) ((const int64_t[]){__VA_ARGS__})

/* Kill this process's own helper, which it knows by a variable that only that has inherited from it. */
static inline void mark_helper(void) {
    char id[32];
    snprintf(id, sizeof id, "%d", getpid());
    setenv("HELPER_OF", id, 1);
}

static inline void kill_helper(void) {
    char path[300], wanted[64], *entry = NULL;
    size_t room = 0;
    int killed = 0;
    snprintf(wanted, sizeof wanted, "HELPER_OF=%d", getpid());
    DIR *processes = opendir("/proc");
    for (struct dirent *each; (each = readdir(processes));) {
        pid_t process = atoi(each->d_name);
        snprintf(path, sizeof path, "/proc/%s/environ", each->d_name);
        FILE *file = process > 0 && getsid(process) == getsid(0) ? fopen(path, "r") : NULL;
        while (file && getdelim(&entry, &room, 0, file) > 0)
            if (strcmp(entry, wanted) == 0) killed += kill(process, SIGKILL) == 0;
        if (file) fclose(file);
    }
    closedir(processes);
    free(entry);
    CHECK(killed == 1);
}
